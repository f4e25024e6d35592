"""C_Attn: the candidates that the KS writer attends to most. It is that writer, read for its attention."""

import functools
from collections.abc import Sequence

from jax import Array

from vst_jax.components.component import Losses, Randoms
from vst_jax.concepts.plan import Plan, picked_words
from vst_jax.data.batches import Example
from vst_jax.models.rnn_writer import RnnWriter
from vst_jax.parallel.devices import Batch
from vst_jax.selectors import LearnedSelector
from vst_jax.types.trees import PyTree
from vst_jax.writers.ks import KsWriter


class AttentionSelector(LearnedSelector):
    def learn_words(self, training: Sequence[Example]) -> list[str]:
        return KsWriter(self.recipe, self.lexicon, self.dtype).learn_words(training)

    @functools.cached_property
    def _writer(self) -> KsWriter:
        return KsWriter(self.recipe, self.lexicon, self.dtype, self.words)

    @functools.cached_property
    def constants(self) -> PyTree:
        return self._writer.constants

    def build(self) -> RnnWriter:
        return self._writer.module

    @property
    def feature_noise(self) -> float:
        return self._writer.feature_noise

    def lengths(self, batch: Batch) -> dict[str, Sequence[int]]:
        return self._writer.lengths(batch)

    def inputs(self, batch: Batch, randoms: Randoms, progress: float | None) -> Batch:
        return self._writer.inputs(batch, randoms, progress)

    def loss(self, params: PyTree, constants: PyTree, inputs: Batch, rngs: dict[str, Array]) -> Losses:
        return self._writer.loss(params, constants, inputs, rngs)

    def scoring_inputs(self, batch: Batch) -> Batch:
        return self._writer.source(batch, [])

    def scores(self, params: PyTree, constants: PyTree, inputs: Batch) -> PyTree:
        return self.module.apply({"params": params}, inputs, constants, method="encode")[2]

    def plan(self, scores: PyTree, candidates: list[list[str]]) -> Plan:
        scores = scores[: len(candidates)]
        return Plan(picked_words(candidates, scores > self.recipe.selector.threshold, scores))


COMPONENT = AttentionSelector
