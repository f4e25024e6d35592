"""The filter that each draft must pass, and what is needed to write a story again if too few do."""

import dataclasses
import zlib
from collections.abc import Sequence

from vst_jax.text import prose, safety
from vst_jax.types.drafts import Passages, Request
from vst_jax.types.options import Options


def passes_filter(draft: Passages, options: Options) -> bool:
    """Says whether a draft has every included phrase, and nothing that is excluded or that no story may use."""
    for passage, phrases in zip(draft, options.included, strict=False):
        if not all(prose.mentions(passage, [phrase]) for phrase in phrases):
            return False
    text = " ".join(draft)
    return not safety.offends(text) and not prose.mentions(text, options.excluded)


def reseeded(request: Request, attempt: int) -> Request:
    """Returns a request with another random seed, for one attempt at writing it again."""
    seed = zlib.crc32(bytes([attempt % 256]), request.options.seed)
    return dataclasses.replace(request, options=dataclasses.replace(request.options, seed=seed))


def count_distinct(drafts: Sequence[Passages]) -> int:
    """Returns the number of different drafts."""
    return len(set(map(tuple, drafts)))
