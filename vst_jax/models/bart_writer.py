"""BART as a story writer: projected photos take the place of some of its input tokens."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.backbones.bart import Bart, Cache
from vst_jax.config import WINDOW, WriterConfig
from vst_jax.nn.layers import KeysValues, Linear, standardised
from vst_jax.parallel.devices import Batch

PHOTOS_AT = 1  # The photos follow <s>.
_ROLES = 5


class Context(NamedTuple):
    """What stays the same while a story is written."""

    memory: list[KeysValues]
    mask: Bool[Array, "batch source"]
    kept: Int[Array, " outputs"]
    marks: Float[Array, "batch photos width"]


class Adapter(nn.Module):
    """What is new beside BART. The first stage of training moves this alone."""

    width: int
    config: WriterConfig
    dtype: str
    voices: int = 0

    def setup(self) -> None:
        small = nn.initializers.variance_scaling(0.04**2, "fan_in", "normal")  # The size of BART's embeddings.
        self.projection = Linear(self.width, self.dtype, small)
        if self.config.photo_marks:
            self.marks = self.param("marks", nn.initializers.normal(0.01), (WINDOW, self.width))
            self.roles = self.param("roles", nn.initializers.normal(0.01), (_ROLES, self.width))
        if self.voices:
            self.voice_marks = self.param("voices", nn.initializers.zeros, (self.voices, self.width))

    def __call__(self, features: Float[Array, "batch photos features"]) -> Float[Array, "batch photos width"]:
        return self.projection(standardised(features))

    def photo_marks(self, batch: Batch) -> Float[Array, "batch photos width"]:
        """What is added to each token about a photo: which it is, its role in the story, and the voice."""
        marks = jnp.zeros((*batch["roles"].shape, self.width))
        if self.config.photo_marks:
            marks += self.marks + nn.one_hot(batch["roles"], _ROLES) @ self.roles
        if self.voices:
            marks += (nn.one_hot(batch["persona"], self.voices) @ self.voice_marks)[:, None]
        return marks


def _marked(x: Float[Array, "rows length width"], photo: Int[Array, "rows length"], marks: Array) -> Array:
    """A story may have several consecutive rows. A number that is no photo's adds nothing."""
    return x + (nn.one_hot(photo.reshape(len(marks), -1), WINDOW) @ marks).reshape(x.shape)


class BartWriter(nn.Module):
    """Its output tokens are indices into `kept`, the part of BART's vocabulary that it may write."""

    bart: Bart
    adapter: Adapter

    def encode(self, batch: Batch, kept: Int[Array, " outputs"]) -> Context:
        photos, marks = self.adapter(batch["features"]), self.adapter.photo_marks(batch)
        x = self.bart.embed(batch["source"]).at[:, PHOTOS_AT : PHOTOS_AT + photos.shape[1]].set(photos)
        memory = self.bart.encode(_marked(x, batch["source_photo"], marks), batch["source_mask"])
        return Context(memory, batch["source_mask"], kept, marks)

    def decode(
        self,
        context: Context,
        tokens: Int[Array, "rows length"],
        photo: Int[Array, "rows length"],
        cache: Cache | None = None,
        position: Array | int = 0,
    ) -> tuple[Float[Array, "rows length width"], Cache | None]:
        """`photo` is the passage that the next token belongs to. Position 0 is always BART's start token."""
        first = position + jnp.arange(tokens.shape[1]) == 0
        x = self.bart.embed(jnp.where(first, self.bart.config.decoder_start_token_id, context.kept[tokens]))
        return self.bart.decode(_marked(x, photo, context.marks), context.memory, context.mask, cache, position)

    def __call__(self, batch: Batch, kept: Array) -> Float[Array, "batch length outputs"]:
        x, _ = self.decode(self.encode(batch, kept), jnp.roll(batch["target"], 1, axis=1), batch["target_photo"])
        return self.bart.logits(x, kept)
