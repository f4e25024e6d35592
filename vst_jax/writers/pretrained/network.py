"""What a writer asks of its network, and the adapter that puts photos among a pretrained model's tokens."""

from typing import Protocol

import flax.linen as nn
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Float, Int

from vst_jax.config import WINDOW
from vst_jax.decoding.loop import Search
from vst_jax.nn.cache import Cache
from vst_jax.nn.layers import Linear, standardised
from vst_jax.types.trees import AnyArray
from vst_jax.types.windows import Role
from vst_jax.writers.base import WriterInputs
from vst_jax.writers.pretrained.prompt import TextPrompt

_EMBEDDING_SIZE = 0.04  # The standard deviation of BART's embeddings, which a projected photo starts with.


class TextTarget(struct.PyTreeNode):
    """Each story's passages as output tokens, each closed by a line break, and padded with -1."""

    tokens: Int[AnyArray, "batch length"]
    token_photo: Int[AnyArray, "batch length"]  # The photo that each token is about.


TextInputs = WriterInputs[TextPrompt, TextTarget]


class Network[Encoding](Protocol):
    """A pretrained model and its adapter, as a Flax module that is bound to its parameters."""

    def prefill(self, prompt: TextPrompt, search: Search) -> tuple[Encoding, Cache]:
        """Reads a prompt, and returns what each step needs of it, with a cache for the rows of the search."""

    def step(
        self,
        encoding: Encoding,
        previous: Int[Array, " rows"],
        photo: Int[Array, " rows"],
        cache: Cache,
        position: Array,
    ) -> tuple[Float[Array, "rows width"], Cache]:
        """Reads one token of each row, and returns the states that the output layer takes.

        Args:
            encoding: What `prefill` gave.
            previous: The base model's id of each row's last token. At position 0, a start token is read instead.
            photo: The photo that each row's next token is about.
            cache: The keys and values of the earlier positions.
            position: The number of steps before this one.
        """

    def __call__(self, inputs: TextInputs, base_ids: Int[Array, " outputs"]) -> Float[Array, "batch length outputs"]:
        """Returns the logits of each target token, among the tokens `base_ids` of the base model's vocabulary."""


class Adapter(nn.Module):
    """The parameters that are new beside the base model's. The first stage of training moves these alone."""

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
        self, prompt: TextPrompt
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


def marked(
    x: Float[Array, "rows length width"], photo: Int[AnyArray, "rows length"], marks: Float[Array, "batch photos width"]
) -> Float[Array, "rows length width"]:
    """Adds its photo's mark to each token. A story may have several rows, and a negative photo adds nothing."""
    return x + (nn.one_hot(photo.reshape(len(marks), -1), WINDOW) @ marks).reshape(x.shape)
