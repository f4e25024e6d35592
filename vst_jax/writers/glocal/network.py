"""Glocal's network: a BiLSTM over the photos, and one LSTM that writes the whole story."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.nn.layers import Linear, dropout, standardised
from vst_jax.nn.lstm import Lstm
from vst_jax.parallel.devices import AXIS
from vst_jax.types.trees import AnyArray
from vst_jax.writers.base import WriterInputs
from vst_jax.writers.glocal.config import GlocalConfig
from vst_jax.writers.word_writer import shifted_right

# These are PyTorch's defaults for batch norm, with its momentum of 0.01 counted from the other side.
_MOMENTUM = 0.99
_EPSILON = 1e-5


class GlocalPrompt(struct.PyTreeNode):
    """The photos of a batch, and each story's persona."""

    features: Float[AnyArray, "batch photos features"]
    photo_mask: Bool[AnyArray, "batch photos"]
    persona: Int[AnyArray, " batch"]


class GlocalTarget(struct.PyTreeNode):
    """Each story as one sequence of tokens. The arrays of integers are padded with -1."""

    tokens: Int[AnyArray, "batch length"]
    token_photo: Int[AnyArray, "batch length"]  # The photo that each token is about.
    sentences: Int[AnyArray, "batch photos judged"]  # The places in `tokens` of each sentence's first words.
    is_real: Bool[AnyArray, " batch"]  # Batch norm leaves out the rows that only fill a batch.


GlocalInputs = WriterInputs[GlocalPrompt, GlocalTarget]


class PersonaVectors(struct.PyTreeNode):
    """The vectors of Eq. 9: P for each persona, and S for VIST's stories."""

    personas: Float[AnyArray, "personas width"]
    story: Float[AnyArray, " width"]

    def of(self, persona: Int[AnyArray, " batch"]) -> Float[Array, "batch width"]:
        """Returns P for each story's persona."""
        return jnp.asarray(self.personas)[persona]


class BatchNorm(nn.Module):
    """Normalises over the real rows of all devices. It trains whenever the module is given a `dropout` key."""

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch photos width"], is_real: Bool[AnyArray, "batch photos"]
    ) -> Float[Array, "batch photos width"]:
        """Returns `x` normalised by the batch's statistics in training, and else by their running means."""
        width = x.shape[-1]
        running = self.variable("statistics", "moments", lambda: jnp.stack([jnp.zeros(width), jnp.ones(width)]))
        mean, variance = running.value
        if self.has_rng("dropout"):
            count = jax.lax.psum(is_real.sum(), AXIS).clip(1)
            mean = jax.lax.psum((x * is_real[..., None]).sum(axis=(0, 1)), AXIS) / count
            variance = jax.lax.psum(((x - mean) ** 2 * is_real[..., None]).sum(axis=(0, 1)), AXIS) / count
            running.value = _MOMENTUM * running.value + (1 - _MOMENTUM) * jnp.stack([mean, variance])
        scale = self.param("scale", nn.initializers.ones, (width,))
        bias = self.param("bias", nn.initializers.zeros, (width,))
        return (x - mean) * jax.lax.rsqrt(variance + _EPSILON) * scale + bias


def _appended(x: Float[Array, "batch length width"], vector: Float[Array, "batch more"]) -> Array:
    """Joins a story's vector to each of its entries."""
    return jnp.concatenate([x, jnp.broadcast_to(vector[:, None], (*x.shape[:2], vector.shape[-1]))], axis=-1)


class GlocalNetwork(nn.Module):
    """Glocal, with the persona entering as `config.persona` says. Equations are those of the persona paper."""

    config: GlocalConfig
    vocabulary: int
    dtype: str

    def setup(self) -> None:
        """Creates the encoder's and the decoder's layers."""
        width = self.config.width
        layers = range(self.config.layers)
        self.local = Linear(width, self.dtype)
        self.local_norm = BatchNorm()
        self.forward = [Lstm(width, self.dtype) for _ in layers]
        self.backward = [Lstm(width, self.dtype) for _ in layers]
        self.joined = Linear(2 * width, self.dtype)
        self.joined_norm = BatchNorm()
        self.strip = Linear(2 * width, self.dtype)
        self.gates = Linear(4 * width, self.dtype)
        self.embed = nn.Embed(self.vocabulary, self.config.embedding, embedding_init=nn.initializers.normal(0.5))
        self.decoder = [Lstm(width, self.dtype) for _ in layers]
        self.out = Linear(self.vocabulary, self.dtype)

    def glocal(self, prompt: GlocalPrompt, is_real: Bool[AnyArray, " batch"]) -> Float[Array, "batch photos 2*width"]:
        """Returns z of Eq. 2: each photo's own feature, joined to a BiLSTM's view of it among the others."""
        rate = self.config.dropout
        mask = jnp.asarray(prompt.photo_mask)
        is_counted = mask & is_real[:, None]
        local = self.local(standardised(jnp.asarray(prompt.features)))
        local = self.local_norm(dropout(self, local, rate), is_counted)
        x = local
        for forward, backward in zip(self.forward, self.backward, strict=True):
            forward_states, _ = forward(x, mask=mask)
            backward_states, _ = backward(x[:, ::-1], mask=mask[:, ::-1])
            x = jnp.concatenate([forward_states, backward_states[:, ::-1]], axis=-1)
        joined = self.joined(jnp.concatenate([local, x], axis=-1))
        return self.joined_norm(dropout(self, joined, rate), is_counted)

    def context(
        self, z: Float[Array, "batch photos 2*width"], persona: Int[AnyArray, " batch"], vectors: PersonaVectors
    ) -> Float[Array, "batch photos context"]:
        """Returns what the decoder is given of each photo, at each of its words."""
        variant = self.config.persona
        if variant == "none":
            return z
        if variant == "lepc":  # Eq. 5.
            z = _appended(z, vectors.of(persona))
        if variant == "sepc":  # Eq. 7. P − S is projected, since it and z differ in size.
            z += self.strip(vectors.of(persona) - vectors.story)[:, None]
        return _appended(z, nn.one_hot(persona, len(vectors.personas)))  # Eq. 4.

    def words(
        self, previous: Int[Array, "batch length"], persona: Int[AnyArray, " batch"], vectors: PersonaVectors
    ) -> Float[Array, "batch length word"]:
        """Returns what the decoder is given of each previous word."""
        x = self.embed(previous)
        if self.config.persona == "lepd":  # Eq. 6.
            return _appended(x, vectors.of(persona))
        if self.config.persona == "sepd":  # Eq. 8.
            return x + (vectors.of(persona) - vectors.story)[:, None]
        return x

    def encode(
        self, prompt: GlocalPrompt, vectors: PersonaVectors, is_real: Bool[AnyArray, " batch"]
    ) -> Float[Array, "batch photos gates"]:
        """Returns each photo's context, projected onto the gates of the decoder's first layer."""
        return self.gates(self.context(self.glocal(prompt, is_real), prompt.persona, vectors))

    def first_states(self, rows: int) -> Float[Array, "rows layers 2 width"]:
        """Returns the decoder's outputs and cells before its first word."""
        return jnp.zeros((rows, self.config.layers, 2, self.config.width))

    def decode(
        self,
        states: Float[Array, "rows layers 2 width"],
        words: Float[Array, "rows length word"],
        gates: Float[Array, "rows length gates"],
    ) -> tuple[Float[Array, "rows length vocabulary"], Float[Array, "rows layers 2 width"]]:
        """Returns the logits of Eq. 3 and the last states. The state carries from each sentence into the next."""
        x = words
        last_states = []
        for index, layer in enumerate(self.decoder):
            x, state = layer(dropout(self, x, self.config.dropout), states[:, index], more=0.0 if index else gates)
            last_states.append(state)
        return self.out(dropout(self, x, self.config.dropout)), jnp.stack(last_states, axis=1)

    def __call__(self, inputs: GlocalInputs, vectors: PersonaVectors) -> Float[Array, "batch length vocabulary"]:
        """Returns the logits of each target token."""
        prompt = inputs.prompt
        target = inputs.target
        photo_gates = self.encode(prompt, vectors, target.is_real)
        gates = nn.one_hot(target.token_photo, photo_gates.shape[1]) @ photo_gates
        words = self.words(shifted_right(target.tokens), prompt.persona, vectors)
        logits, _ = self.decode(self.first_states(len(words)), words, gates)
        return logits
