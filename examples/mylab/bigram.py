"""A writer that is as small as one can be: its next word depends on the last word and on the photo alone.

PYTHONPATH=examples vst train --config smoke --workdir runs/bigram \
    --config.writer.kind=mylab.bigram:Bigram --config.writer.width=32
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import override

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import PositiveInt

from vst_jax.components import BatchInfo, Losses, Rngs, token_losses
from vst_jax.config import WINDOW
from vst_jax.decoding.loop import Search
from vst_jax.parallel.padding import padded
from vst_jax.types.drafts import Request
from vst_jax.types.examples import Example
from vst_jax.types.trees import Params, Weights
from vst_jax.types.windows import WindowBatch
from vst_jax.writers import Prefilled, TokenBudget, WriterInputs
from vst_jax.writers.word_writer import WordWriter, WordWriterConfig, shifted_right

BigramInputs = WriterInputs[WindowBatch, np.ndarray]  # The target has a row of tokens for each photo.


@dataclasses.dataclass(kw_only=True)
class BigramConfig(WordWriterConfig):
    """The writer's own settings, beside those that it inherits, such as its schedule."""

    kind: str = "mylab.bigram:Bigram"
    width: PositiveInt = 64


class BigramNetwork(nn.Module):
    """Gives the logits of the next word."""

    width: int
    vocabulary: int

    @nn.compact
    def __call__(self, features: Array, photo: Array, previous: Array) -> Array:
        """Takes a photo's feature, its number and the previous word, for any leading axes that broadcast."""
        x = nn.Dense(self.width)(features * features.shape[-1] ** 0.5)
        x += nn.Embed(WINDOW, self.width)(photo) + nn.Embed(self.vocabulary, self.width)(previous)
        return nn.Dense(self.vocabulary)(nn.gelu(x))


class Bigram(WordWriter[BigramConfig, WindowBatch, np.ndarray, None, Array]):
    """Writes with a bigram model. `WordWriter` brings the vocabulary, and `Writer` the logit processors."""

    config_class = BigramConfig

    @functools.cached_property
    def module(self) -> BigramNetwork:
        """The writer's Flax module."""
        return BigramNetwork(self.config.width, len(self.words))

    # The prompt is the windows as they are.

    @override
    def prompt(self, requests: Sequence[Request], length: int) -> WindowBatch:
        return WindowBatch.stack([request.window for request in requests])

    # The model needs only the photos' features. Its cache is unused, but must have a row for each sample.

    @override
    def prefill(self, weights: Weights[None], prompt: WindowBatch, search: Search) -> Prefilled[Array, Array]:
        features = jnp.repeat(prompt.features, search.width, axis=0)
        return Prefilled(
            context=features, cache=jnp.zeros(len(features)), passage_counts=jnp.sum(prompt.photo_mask, axis=1)
        )

    @override
    def step(
        self, weights: Weights[None], context: Array, cache: Array, tokens: Array, position: Array, passage: Array
    ) -> tuple[Array, Array]:
        photo = jnp.minimum(passage, WINDOW - 1)  # A finished sample is past its last passage.
        features = context[jnp.arange(len(tokens)), photo]
        return self.module.bind({"params": weights.params})(features, photo, tokens), cache

    @property
    @override
    def token_budget(self) -> TokenBudget:
        return TokenBudget(WINDOW * self.config.max_tokens, reserve=self.config.max_tokens // 2)

    # Training.

    @override
    def target_length(self, example: Example) -> int:
        return self.config.max_tokens

    @override
    def target(self, examples: Sequence[Example], batch: BatchInfo) -> np.ndarray:
        return np.stack([padded(self.encode(example), batch.lengths.target) for example in examples])

    def _arguments(self, inputs: BigramInputs) -> tuple[Array, Array, Array]:
        target = inputs.target
        previous = shifted_right(target.reshape(-1, target.shape[-1])).reshape(target.shape)
        return jnp.asarray(inputs.prompt.features)[:, :, None], jnp.arange(WINDOW)[:, None], previous

    @override
    def init(self, key: Array, inputs: BigramInputs) -> Params:
        return dict(self.module.init(key, *self._arguments(inputs))["params"])

    @override
    def loss(self, params: Params, constants: None, inputs: BigramInputs, rngs: Rngs) -> Losses:
        return token_losses(self.module.bind({"params": params})(*self._arguments(inputs)), inputs.target)
