"""Story writers. Each module names its class `COMPONENT`, and a recipe chooses one by `writer.kind`."""

import functools
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Int

from vst_jax.components.component import Component, Randoms
from vst_jax.config import DecodingConfig
from vst_jax.data import batches
from vst_jax.decoding.beam import Beam
from vst_jax.decoding.loop import Search
from vst_jax.decoding.processors import BannedTokens, NoRepeatNgram, PassageEnd, RepeatPenalty
from vst_jax.decoding.rules import LogitProcessor, Rules, Vocabulary
from vst_jax.decoding.sampling import Counted, Greedy, Nucleus
from vst_jax.errors import UserError
from vst_jax.parallel.devices import Batch, for_backend
from vst_jax.personas.table import NO_PERSONAS, Personas
from vst_jax.text import prose, safety
from vst_jax.types.trees import PyTree
from vst_jax.writers._noise import ConceptNoise, shortened

Concepts = list[list[str]]  # For each photo of a story.
_MIN_WORDS = 3  # Of a passage.
# Stories a batch, and the most rows that their samples may make, on a CPU and on an accelerator.
_BATCH_SIZES = ((1, 1), (8, 64), (32, 256)), ((1, 1), (32, 512), (256, 3072))
_GOLD_KEPT = 0.5  # Share of the gold concepts that join a predicted plan, so that the writer keeps faith in plans.
# The temperature of each round in which a story that failed the filter is written again. A sure model needs the last.
_REWRITES = (1.0, 1.0, 1.0, 1.4, 1.4, 2.0)


def _sample_count(config: DecodingConfig, stories: int) -> int:
    """With candidates to choose among, there are at least twice as many samples as stories that were asked for."""
    return config.candidates * math.ceil(2 * stories / config.candidates) if config.candidates > 1 else stories


def _search(config: DecodingConfig, samples: int) -> Search:
    if config.method == "beam":
        return Beam(max(config.beams, samples), config.length_penalty)
    if config.method == "counted":
        return Counted(samples)
    if config.method == "greedy":
        return Greedy(samples)
    return Nucleus(_sample_count(config, samples), float(config.temperature), float(config.top_p))


def _passing(samples: list[list[str]], batch: Batch, story: int) -> list[list[str]]:
    """Returns a story's samples that have every included phrase, and nothing that is excluded or never to be used."""
    excluded = batch["excluded"][story] if "excluded" in batch else []
    included = batch["included"][story] if "included" in batch else []

    def passes(passages: list[str]) -> bool:
        text = " ".join(passages)
        wanted = ((passage, phrase) for passage, own in zip(passages, included, strict=False) for phrase in own)
        is_complete = all(prose.mentions(passage, [phrase]) for passage, phrase in wanted)
        return is_complete and not safety.offends(text) and not prose.mentions(text, excluded)

    return list(filter(passes, samples))


class Writer(Component):
    @property
    def personas(self) -> Personas:
        """The personas that it has parameters for. A batch's `persona` holds rows of this table, or -1."""
        return NO_PERSONAS

    def usual_persona(self, seed: int) -> int:
        """For a story that asks for none."""
        return -1

    def source(self, batch: Batch, concepts: list[Concepts]) -> Batch:
        """The arrays that a story is written from."""
        raise NotImplementedError

    def target(self, batch: Batch) -> Batch:
        """The arrays that say what people wrote."""
        raise NotImplementedError

    def vocabulary(self, placeholders: bool) -> Vocabulary:
        raise NotImplementedError

    def rules(
        self,
        vocabulary: Vocabulary,
        passages: Int[Array, " batch"],
        reserve: int,
        more: Sequence[LogitProcessor] = (),
    ) -> Rules:
        """Returns the rules that every writer follows, and after them `more` of its own."""
        config = self.recipe.decoding
        processors: list[LogitProcessor] = [BannedTokens(), PassageEnd(_MIN_WORDS)]
        if config.repeat_penalty:
            processors.append(RepeatPenalty(config.repeat_penalty))
        if config.no_repeat_ngram:
            processors.append(NoRepeatNgram(config.no_repeat_ngram))
        return Rules(vocabulary, passages, [*processors, *more], reserve)

    def generate(
        self, weights: PyTree, source: Batch, keys: Array, vocabulary: Vocabulary, search: Search
    ) -> Int[Array, "batch samples *tokens"]:
        raise NotImplementedError

    def passages(self, tokens: np.ndarray) -> list[str]:
        """Returns the text of each passage of one sample."""
        raise NotImplementedError

    def decoding_weights(self, params: PyTree) -> PyTree:
        """Whatever `generate` takes, worked out once."""
        return params, self.constants

    def ready_weights(self, params: PyTree) -> PyTree:
        """The same for a finished model, whose weights are worth keeping for the next process."""
        return self.decoding_weights(params)

    def gold_concepts(self, batch: Batch, randoms: Randoms | None = None) -> list[Concepts]:
        """With `randoms`, what a writer learns from: noisy ones or the selector's, as a real plan is partly wrong."""
        stories = []
        for story, mask in enumerate(batch["photo_mask"]):
            ids = np.where(batch["gold"][story], batch["candidates"][story], -1)[mask]
            planned = batch["planned"][story][mask] if "planned" in batch else ids[:, :0]
            if randoms is None:
                rows = [max(own[own >= 0], other[other >= 0], key=len) for own, other in zip(ids, planned, strict=True)]
            elif (planned >= 0).any() and randoms[story].random() < self.recipe.writer.planned:
                kept = np.where(randoms[story].random(ids.shape) < _GOLD_KEPT, ids, -1)
                rows = [[*dict.fromkeys([*own[own >= 0], *other])] for own, other in zip(kept, planned, strict=True)]
            else:
                rows = self._noise(ids, randoms[story])
            stories.append(list(map(self.lexicon.decode, rows)))
        return stories

    def inputs(self, batch: Batch, randoms: Randoms, progress: float | None) -> Batch:
        if progress is not None and self.recipe.writer.shorten:
            batch = shortened(batch, randoms, self.recipe.writer.shorten)
        return self.source(batch, self.gold_concepts(batch, randoms)) | self.target(batch)

    def options(self, batch: Batch, concepts: list[Concepts]) -> Batch:
        """Returns what decoding takes beside the source. Only some writers can be steered."""
        if any(any(words) for name in ("included", "excluded") for words in batch.get(name, ())):
            raise UserError("include and exclude need a model whose writer is BART")
        return {}

    def samples(self, params: PyTree, batch: Batch) -> list[str]:
        weights, seeds = self.devices.replicate(self.decoding_weights(params)), range(len(batch["tags"]))
        stories = self.write(weights, batch, self.gold_concepts(batch), seeds, 1, True)
        return [" ".join(told[0]) for told in stories if told]

    def write(
        self,
        weights: PyTree,
        batch: Batch,
        concepts: list[Concepts],
        seeds: Sequence[int],
        samples: int,
        readable: bool,
    ) -> list[list[list[str]]]:
        """Returns each story's samples that pass the filter, as lists of passages.

        A story with fewer than `samples` of those is written again. Only `readable` ones never have a placeholder.
        """
        config = self.recipe.decoding
        placeholders = config.placeholders and not readable
        stories = self._drafts(weights, batch, concepts, seeds, placeholders, _search(config, samples))
        if config.method == "beam":  # The other beams only helped to find these.
            stories = [told[:samples] for told in stories]
        stories = [_passing(told, batch, story) for story, told in enumerate(stories)]
        for attempt, temperature in enumerate(_REWRITES):
            failed = [story for story, told in enumerate(stories) if len(told) < samples]
            if not failed:
                break
            # Greedy and beam search would only say the same again, so a rewrite is always sampled.
            sampler = Nucleus(max(samples, 4), temperature, top_p=0.95)
            own = batches.take(batch, failed)
            new_seeds = [zlib.crc32(bytes([attempt]), seeds[story]) for story in failed]
            again = self._drafts(weights, own, [concepts[story] for story in failed], new_seeds, placeholders, sampler)
            for story, told in zip(failed, again, strict=True):
                stories[story] = (stories[story] + _passing(told, batch, story))[:samples]
        return stories

    def _drafts(
        self,
        weights: PyTree,
        batch: Batch,
        concepts: list[Concepts],
        seeds: Sequence[int],
        placeholders: bool,
        search: Search,
    ) -> list[list[list[str]]]:
        """Returns the passages of every sample of every story, unfiltered."""
        rows = self.source(batch, concepts) | self.options(batch, concepts), np.array(seeds, np.uint32)
        sizes = sorted({max(1, min(size, most // search.width)) for size, most in for_backend(*_BATCH_SIZES)})
        tokens = self.devices.map_rows(self.compiled(placeholders), (weights, search), rows, sizes)
        return [
            [list(map(prose.finish, self.passages(sample)[: len(plan)])) for sample in samples]
            for samples, plan in zip(tokens, concepts, strict=True)
        ]

    def compiled(self, placeholders: bool) -> Callable[[tuple[PyTree, Search], tuple[Batch, Array]], Array]:
        """Returns `generate` for the devices. It takes the weights and the search, and rows of sources and seeds."""
        if placeholders not in self._compiled:
            vocabulary = self.vocabulary(placeholders)

            def generate(shared: tuple[PyTree, Search], rows: tuple[Batch, Array]) -> Array:
                weights, search = shared
                source, seeds = rows
                return self.generate(weights, source, jax.vmap(jax.random.key)(seeds), vocabulary, search)

            self._compiled[placeholders] = self.devices.compile_rows(generate)
        return self._compiled[placeholders]

    @functools.cached_property
    def _compiled(self) -> dict[bool, Any]:
        return {}

    @functools.cached_property
    def _noise(self) -> ConceptNoise:
        return ConceptNoise(self.lexicon, self.recipe.writer)
