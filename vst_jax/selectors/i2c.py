"""I2C, the image-to-concept baseline of Chen et al. (2021), which picks from the whole vocabulary."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Annotated, override

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int
from pydantic import NonNegativeInt

from vst_jax.components import BatchInfo, Losses, Rngs
from vst_jax.config import WINDOW
from vst_jax.config.settings import RESUMABLE
from vst_jax.nn.layers import Linear, standardised
from vst_jax.nn.sequence_encoder import SequenceEncoder
from vst_jax.selectors.base import LearnedSelector, PhotoEncoderConfig
from vst_jax.text.lemmas import concept_ids
from vst_jax.types.examples import Example
from vst_jax.types.plans import Plan
from vst_jax.types.trees import AnyArray, Params
from vst_jax.types.windows import Window, WindowBatch


@dataclasses.dataclass(kw_only=True)
class I2cConfig(PhotoEncoderConfig):
    """The settings of the I2C selector."""

    kind: str = "i2c"
    picks: Annotated[NonNegativeInt, RESUMABLE] = 3  # The number of concepts for each photo.


class I2cNetwork(nn.Module):
    """Gives each photo a distribution over all concepts, as log-probabilities."""

    config: I2cConfig
    word_count: int
    dtype: str

    @nn.compact
    def __call__(self, windows: WindowBatch) -> Float[Array, "batch photos words"]:
        """Returns the log-probability of each concept for each photo."""
        encoder = SequenceEncoder(self.config.width, self.dtype, self.config.dropout)
        photos = encoder(standardised(jnp.asarray(windows.features)), jnp.asarray(windows.photo_mask))
        return jax.nn.log_softmax(Linear(self.word_count, self.dtype)(photos))


class I2cInputs(struct.PyTreeNode):
    """A batch of windows, with the concepts that each photo's passage uses."""

    windows: WindowBatch
    is_used: Bool[AnyArray, "batch photos words"]


class I2cSelector(LearnedSelector[I2cConfig, I2cInputs, None, AnyArray]):
    """Picks each photo's likeliest concepts."""

    config_class = I2cConfig

    @functools.cached_property
    def module(self) -> I2cNetwork:
        """The selector's Flax module."""
        return I2cNetwork(self.config, len(self.lexicon.words), self.dtype)

    @override
    def inputs(self, examples: Sequence[Example], batch: BatchInfo) -> I2cInputs:
        ids = self.lexicon.ids
        is_used = np.zeros((len(examples), WINDOW, len(ids)), bool)
        for story, example in enumerate(examples):
            for photo, sentence in enumerate(example.tokenised):
                is_used[story, photo, concept_ids(sentence, ids)] = True
        return I2cInputs(WindowBatch.stack([example.window for example in examples]), is_used)

    @override
    def init(self, key: Array, inputs: I2cInputs) -> Params:
        return jax.jit(self.module.init)(key, inputs.windows)["params"]

    @override
    def loss(self, params: Params, constants: None, inputs: I2cInputs, rngs: Rngs) -> Losses:
        log_probabilities = self.module.bind({"params": params}, rngs=rngs)(inputs.windows)
        is_used = jnp.asarray(inputs.is_used)
        return Losses(-(log_probabilities * is_used).sum(axis=(1, 2)), is_used.sum(axis=(1, 2)))

    @override
    def predict(self, params: Params, constants: None, windows: WindowBatch) -> Int[Array, "batch photos picks"]:
        _, word_ids = jax.lax.top_k(self.module.bind({"params": params})(windows), self.config.picks)
        return word_ids

    @override
    def plan(self, prediction: Int[AnyArray, "photos picks"], window: Window) -> Plan:
        return Plan(self.lexicon.decode_rows(prediction[: len(window)].tolist()))
