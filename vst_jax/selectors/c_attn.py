"""C_Attn, a baseline of Chen et al. (2021): the candidates that the KS writer attends to most."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Annotated, override

import numpy as np
from jax import Array
from jaxtyping import Float
from pydantic import PositiveInt

from vst_jax.components import BatchInfo, Lengths, Losses, Rngs
from vst_jax.concepts.plan import picked_words
from vst_jax.config.settings import RESUMABLE, DropoutRate, EvenWidth, Share
from vst_jax.selectors.base import LearnedSelector, LearnedSelectorConfig
from vst_jax.types.examples import Example
from vst_jax.types.plans import Plan
from vst_jax.types.trees import AnyArray, Params
from vst_jax.types.windows import Window, WindowBatch
from vst_jax.writers.ks import KsConfig, KsWriter
from vst_jax.writers.rnn import RnnInputs, RnnPrompt
from vst_jax.writers.word_writer import SentenceLength


@dataclasses.dataclass(kw_only=True)
class CAttnConfig(LearnedSelectorConfig):
    """The settings of the C_Attn selector. All but the threshold are those of its KS network, as in `KsConfig`."""

    kind: str = "c_attn"
    threshold: Annotated[Share, RESUMABLE] = 0.8  # A candidate is picked if its attention is above this.
    width: EvenWidth = KsConfig.width
    dropout: DropoutRate = KsConfig.dropout
    vocabulary: PositiveInt = KsConfig.vocabulary
    max_tokens: SentenceLength = KsConfig.max_tokens
    blinding: tuple[Share, ...] = KsConfig.blinding
    shorten: Share = KsConfig.shorten

    def as_writer(self) -> KsConfig:
        """Returns the settings of the KS writer whose attention this selector reads."""
        shared = {name: value for name, value in vars(self).items() if name not in ("kind", "threshold")}
        return KsConfig(**shared)


class AttentionSelector(LearnedSelector[CAttnConfig, RnnInputs, Array, AnyArray]):
    """Trains a KS writer, and then picks the candidates on which its attention passes a threshold."""

    config_class = CAttnConfig

    @override
    def learn_words(self, training: Sequence[Example]) -> list[str]:
        return KsWriter(self.config.as_writer(), self.environment).learn_words(training)

    @functools.cached_property
    def _writer(self) -> KsWriter:
        return KsWriter(self.config.as_writer(), self.environment, self.words)

    @functools.cached_property
    def constants(self) -> Float[Array, "words width"]:
        """The KS writer's constants."""
        return self._writer.constants

    @override
    def augment(self, example: Example, rng: np.random.Generator) -> Example:
        return self._writer.augment(example, rng)

    @override
    def lengths(self, examples: Sequence[Example]) -> list[Lengths]:
        return self._writer.lengths(examples)

    @override
    def inputs(self, examples: Sequence[Example], batch: BatchInfo) -> RnnInputs:
        return self._writer.inputs(examples, batch)

    @override
    def init(self, key: Array, inputs: RnnInputs) -> Params:
        return self._writer.init(key, inputs)

    @override
    def loss(self, params: Params, constants: Array, inputs: RnnInputs, rngs: Rngs) -> Losses:
        return self._writer.loss(params, constants, inputs, rngs)

    @override
    def predict(self, params: Params, constants: Array, windows: WindowBatch) -> Float[Array, "batch photos K"]:
        prompt = RnnPrompt(windows.features, windows.photo_mask, windows.photo_mask, windows.candidates)
        return self._writer.module.bind({"params": params}).encode(prompt, constants).attention

    @override
    def plan(self, prediction: Float[AnyArray, "photos K"], window: Window) -> Plan:
        attention = np.asarray(prediction[: len(window)])
        candidates = self.lexicon.decode_rows(window.candidates)
        return Plan(picked_words(candidates, attention > self.config.threshold, attention))
