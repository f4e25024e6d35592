"""The search that a writer's settings name, and the filter that each of its drafts must pass."""

import dataclasses
import math
import zlib
from collections.abc import Sequence

from vst_jax.config import DecodingConfig
from vst_jax.decoding.beam import Beam
from vst_jax.decoding.loop import Search
from vst_jax.decoding.sampling import Counted, Greedy, Nucleus
from vst_jax.text import prose, safety
from vst_jax.types.drafts import Passages, Request
from vst_jax.types.options import Options


def search_for(config: DecodingConfig, min_drafts: int) -> Search:
    """Returns the search that gives enough samples for `min_drafts` different stories."""
    if config.method == "beam":
        return Beam(max(config.beams, min_drafts), config.length_penalty)
    if config.method == "counted":
        return Counted(min_drafts, config.draws)
    if config.method == "greedy":
        return Greedy(min_drafts)
    samples = min_drafts
    if config.candidates > 1:
        # To choose among them, there must be at least twice as many samples as stories.
        samples = config.candidates * math.ceil(2 * min_drafts / config.candidates)
    return Nucleus(samples, float(config.temperature), float(config.top_p))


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
