"""Story writers. Each module names its class `COMPONENT`, and a recipe chooses one by `writer.kind`."""

import functools
from collections.abc import Callable, Sequence

import jax
import numpy as np
from jaxtyping import Array, Int

from vst_jax import parallel
from vst_jax.component import Component
from vst_jax.concepts import prose
from vst_jax.config import DecodingConfig
from vst_jax.data.batches import Example
from vst_jax.decoding.beam import Beam
from vst_jax.decoding.loop import Search
from vst_jax.decoding.rules import Vocabulary
from vst_jax.decoding.sampling import Greedy, Nucleus
from vst_jax.parallel import Batch, Tree
from vst_jax.writers._noise import ConceptNoise

Concepts = list[list[str]]  # For each photo of a story.
MIN_WORDS = 3  # Of a passage.
_BATCH_SIZES = (1, 8, 32)


def _search(config: DecodingConfig, samples: int) -> Search:
    if config.method == "beam":
        return Beam(max(config.beams, samples), config.length_penalty)
    return Nucleus(samples, config.temperature, config.top_p) if config.method == "nucleus" else Greedy(samples)


class Writer(Component):
    def source(self, batch: Batch, concepts: list[Concepts]) -> Batch:
        """The arrays that a story is written from."""
        raise NotImplementedError

    def target(self, batch: Batch) -> Batch:
        """The arrays that say what people wrote."""
        raise NotImplementedError

    def vocabulary(self, placeholders: bool) -> Vocabulary:
        raise NotImplementedError

    def generate(
        self, weights: Tree, source: Batch, keys: Array, vocabulary: Vocabulary, search: Search
    ) -> Int[Array, "batch lanes *tokens"]:
        raise NotImplementedError

    def passages(self, tokens: np.ndarray) -> list[str]:
        """The text of one lane."""
        raise NotImplementedError

    def decoding_weights(self, params: Tree) -> Tree:
        """Whatever `generate` takes, worked out once."""
        return params, self.constants

    def cost(self, example: Example) -> int:
        return sum(map(len, example["passages"]))

    def inputs(self, batch: Batch, random: np.random.Generator, progress: float | None) -> Batch:
        """A writer learns from the gold concepts, with noise, since a selector's will be partly wrong."""
        if progress is not None:
            stories, photos = batch["photo_mask"].shape
            cut = random.random(stories) < self.recipe.writer.shorten
            kept = np.where(cut, random.integers(1, photos, stories), photos)
            batch = batch | {"photo_mask": batch["photo_mask"] & (np.arange(photos) < kept[:, None])}
        concepts = [
            [self.lexicon.spell(self._noise(candidates[photo][gold[photo]], random)) for photo in np.flatnonzero(mask)]
            for candidates, gold, mask in zip(batch["candidates"], batch["gold"], batch["photo_mask"], strict=True)
        ]
        return self.source(batch, concepts) | self.target(batch)

    def write(
        self, weights: Tree, batch: Batch, concepts: list[Concepts], seeds: Sequence[int], samples: int, readable: bool
    ) -> list[list[list[str]]]:
        """For each story, `samples` lists of passages. Only a `readable` story is sure to have no placeholder."""
        config = self.recipe.decoding
        vocabulary, search = self._vocabularies(config.placeholders and not readable), _search(config, samples)
        rows = self.source(batch, concepts), np.array(seeds, np.uint32)
        sizes = sorted({max(1, size // search.lanes) for size in _BATCH_SIZES})
        tokens = parallel.map_rows(lambda rows: self._compiled(weights, *rows, vocabulary, search), rows, sizes)
        return [
            [[prose.finish(text) for text in self.passages(lane)[: len(plan)]] for lane in lanes[:samples]]
            for lanes, plan in zip(tokens, concepts, strict=True)
        ]

    @functools.cached_property
    def _noise(self) -> ConceptNoise:
        return ConceptNoise(self.lexicon, self.recipe.writer)

    @functools.cached_property
    def _vocabularies(self) -> Callable[[bool], Vocabulary]:
        return functools.cache(self.vocabulary)

    @functools.cached_property
    def _compiled(self) -> jax.stages.Wrapped:
        def generate(weights: Tree, source: Batch, seeds: Array, vocabulary: Vocabulary, search: Search) -> Array:
            return self.generate(weights, source, jax.vmap(jax.random.key)(seeds), vocabulary, search)

        return jax.jit(generate, static_argnames="search")
