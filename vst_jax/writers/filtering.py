"""The filter that each draft must pass, and what is needed to write a story again if too few do."""

import dataclasses
import itertools
import zlib
from collections.abc import Callable, Sequence

from vst_jax.text import prose, safety
from vst_jax.types.drafts import Draft, Request
from vst_jax.types.options import Options


def passes_filter(draft: Draft, options: Options) -> bool:
    """Says whether a draft has every included phrase, and nothing that is excluded or that no story may use.

    The passages that a user keeps are not judged, and those that the user rejects must not come back.
    """
    if any(old and old == new for old, new in zip(options.rejected, draft.passages, strict=False)):
        return False
    for passage, phrases in zip(draft.passages, options.included, strict=False):
        if not all(prose.mentions(passage, [phrase]) for phrase in phrases):
            return False
    new = [passage for passage, kept in itertools.zip_longest(draft.passages, options.kept) if not kept]
    text = " ".join([*new, draft.title]).strip()
    return not safety.offends(text) and not prose.mentions(text, options.excluded)


def reseeded(request: Request, attempt: int, purpose: str = "") -> Request:
    """Returns a request with another random seed, for one attempt at writing it again for some purpose."""
    seed = zlib.crc32(purpose.encode() + bytes([attempt % 256]), request.options.seed)
    return dataclasses.replace(request, options=dataclasses.replace(request.options, seed=seed))


def with_rewrites(
    drafts: Sequence[list[Draft]],
    requests: Sequence[Request],
    is_lacking: Sequence[bool],
    write: Callable[[list[Request]], list[list[Draft]]],
    attempt: int,
    purpose: str = "",
) -> list[list[Draft]]:
    """Returns each request's drafts, and more for those that are lacking, which are written with another seed."""
    again = [reseeded(request, attempt, purpose) for request in itertools.compress(requests, is_lacking)]
    more = iter(write(again) if again else ())
    return [texts + next(more) if lacks else texts for texts, lacks in zip(drafts, is_lacking, strict=True)]


def count_distinct(drafts: Sequence[Draft]) -> int:
    """Returns the number of different drafts."""
    return len({tuple(draft.passages) for draft in drafts})
