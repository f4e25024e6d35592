"""BART with photos: projected features take the place of some of its input tokens."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.backbones.bart import Bart
from vst_jax.config import WINDOW
from vst_jax.nn.cache import Cache
from vst_jax.nn.layers import KeysValues, Linear, standardised
from vst_jax.types.trees import AnyArray
from vst_jax.types.windows import Role
from vst_jax.writers.bart.prompt import PHOTO_SLOTS, BartPrompt
from vst_jax.writers.base import WriterInputs

_EMBEDDING_SIZE = 0.04  # The standard deviation of BART's embeddings, which a projected photo starts with.


class BartTarget(struct.PyTreeNode):
    """Each story's passages as output tokens, each closed by a line break, and padded with -1."""

    tokens: Int[AnyArray, "batch length"]
    token_photo: Int[AnyArray, "batch length"]  # The photo that each token is about.


BartInputs = WriterInputs[BartPrompt, BartTarget]


class Encoding(NamedTuple):
    """What the decoder needs of a prompt."""

    memory: list[KeysValues]  # The keys and values that each decoder layer attends to.
    mask: Bool[Array, "batch source"]
    marks: Float[Array, "batch photos width"]


class Adapter(nn.Module):
    """The parameters that are new beside BART's. The first stage of training moves these alone."""

    width: int
    dtype: str
    photo_marks: bool = False
    voices: int = 0

    def setup(self) -> None:
        """Creates the projection of the photos, and any marks."""
        small = nn.initializers.variance_scaling(_EMBEDDING_SIZE**2, "fan_in", "normal")
        self.projection = Linear(self.width, self.dtype, small)
        if self.photo_marks:
            self.place_marks = self.param("marks", nn.initializers.normal(0.01), (WINDOW, self.width))
            self.role_marks = self.param("roles", nn.initializers.normal(0.01), (len(Role), self.width))
        if self.voices:
            self.voice_marks = self.param("voices", nn.initializers.zeros, (self.voices, self.width))

    def __call__(
        self, prompt: BartPrompt
    ) -> tuple[Float[Array, "batch photos width"], Float[Array, "batch photos width"]]:
        """Returns the projected photos, and the mark that is added to each token about a photo.

        A mark says which photo it is, what its role in the story is, and which voice the story has. In the paper's
        model it is zero.
        """
        photos = self.projection(standardised(jnp.asarray(prompt.features)))
        marks = jnp.zeros(photos.shape)
        if self.photo_marks:
            marks += self.place_marks + nn.one_hot(prompt.roles, len(Role)) @ self.role_marks
        if self.voices:
            marks += (nn.one_hot(prompt.persona, self.voices) @ self.voice_marks)[:, None]
        return photos, marks


def _marked(
    x: Float[Array, "rows length width"], photo: Int[AnyArray, "rows length"], marks: Float[Array, "batch photos width"]
) -> Float[Array, "rows length width"]:
    """Adds its photo's mark to each token. A story may have several rows, and a negative photo adds nothing."""
    return x + (nn.one_hot(photo.reshape(len(marks), -1), WINDOW) @ marks).reshape(x.shape)


class BartNetwork(nn.Module):
    """BART and its adapter. The tokens that it writes are places in `bart_ids`, a part of BART's vocabulary."""

    bart: Bart
    adapter: Adapter

    def encode(self, prompt: BartPrompt) -> Encoding:
        """Runs the encoder on a prompt."""
        photos, marks = self.adapter(prompt)
        mask = jnp.asarray(prompt.token_mask)
        x = self.bart.embed(jnp.asarray(prompt.tokens)).at[:, PHOTO_SLOTS].set(photos)
        return Encoding(self.bart.encode(_marked(x, prompt.token_photo, marks), mask), mask, marks)

    def decode(
        self,
        encoding: Encoding,
        previous: Int[Array, "rows length"],
        photo: Int[AnyArray, "rows length"],
        cache: Cache | None = None,
        position: Array | int = 0,
    ) -> tuple[Float[Array, "rows length width"], Cache | None]:
        """Runs the decoder on whole texts or, with a cache, on one token of each row.

        Args:
            encoding: What `encode` gave.
            previous: BART's id of the token before each new one. At position 0, its start token is read instead.
            photo: The photo that each new token is about.
            cache: The keys and values of the earlier positions.
            position: The position of the first of `previous`.
        """
        is_first = position + jnp.arange(previous.shape[1]) == 0
        x = self.bart.embed(jnp.where(is_first, self.bart.config.decoder_start_token_id, previous))
        return self.bart.decode(_marked(x, photo, encoding.marks), encoding.memory, encoding.mask, cache, position)

    def __call__(self, inputs: BartInputs, bart_ids: Int[Array, " outputs"]) -> Float[Array, "batch length outputs"]:
        """Returns the logits of each target token."""
        previous = bart_ids[jnp.roll(inputs.target.tokens, 1, axis=1)]
        x, _ = self.decode(self.encode(inputs.prompt), previous, inputs.target.token_photo)
        return self.bart.logits(x, bart_ids)
