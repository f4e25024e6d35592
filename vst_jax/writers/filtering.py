"""The filter that each draft must pass, and what is needed to write a story again if too few do."""

import dataclasses
import zlib
from collections.abc import Sequence

from vst_jax.text import prose, safety
from vst_jax.types.drafts import Draft, Request
from vst_jax.types.options import Options


def passes_filter(draft: Draft, options: Options) -> bool:
    """Says whether a draft has every included phrase, and nothing that is excluded or that no story may use."""
    for passage, phrases in zip(draft.passages, options.included, strict=False):
        if not all(prose.mentions(passage, [phrase]) for phrase in phrases):
            return False
    text = " ".join([*draft.passages, draft.title]).strip()
    return not safety.offends(text) and not prose.mentions(text, options.excluded)


def reseeded(request: Request, attempt: int, purpose: str = "") -> Request:
    """Returns a request with another random seed, for one attempt at writing it again for some purpose."""
    seed = zlib.crc32(purpose.encode() + bytes([attempt % 256]), request.options.seed)
    return dataclasses.replace(request, options=dataclasses.replace(request.options, seed=seed))


def count_distinct(drafts: Sequence[Draft]) -> int:
    """Returns the number of different drafts."""
    return len({tuple(draft.passages) for draft in drafts})
