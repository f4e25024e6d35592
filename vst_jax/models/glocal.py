"""Glocal (Kim et al. 2018), and the five ways that Prabhumoye et al. (2019) give it a persona, by `config.persona`."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.config import WriterConfig
from vst_jax.models.rnn_writer import END
from vst_jax.nn.layers import Linear, dropout, standardised
from vst_jax.nn.lstm import Lstm
from vst_jax.parallel.devices import AXIS, Batch
from vst_jax.types.trees import PyTree

LAYERS = 2
_MOMENTUM = 0.99  # PyTorch's 0.01.


class BatchNorm(nn.Module):
    """Over the real rows of all devices. It trains whenever the module is given a `dropout` key."""

    @nn.compact
    def __call__(self, x: Float[Array, "batch photos width"], real: Bool[Array, "batch photos"]) -> Array:
        width = x.shape[-1]
        running = self.variable("statistics", "moments", lambda: jnp.stack([jnp.zeros(width), jnp.ones(width)]))
        mean, variance = running.value
        if self.has_rng("dropout"):
            count = jax.lax.psum(real.sum(), AXIS).clip(1)
            mean = jax.lax.psum((x * real[..., None]).sum(axis=(0, 1)), AXIS) / count
            variance = jax.lax.psum(((x - mean) ** 2 * real[..., None]).sum(axis=(0, 1)), AXIS) / count
            running.value = _MOMENTUM * running.value + (1 - _MOMENTUM) * jnp.stack([mean, variance])
        scale = self.param("scale", nn.initializers.ones, (width,))
        bias = self.param("bias", nn.initializers.zeros, (width,))
        return (x - mean) * jax.lax.rsqrt(variance + 1e-5) * scale + bias


class Glocal(nn.Module):
    """`tables` holds each persona's vector P, and the stories' vector S."""

    config: WriterConfig
    vocabulary: int
    dtype: str

    def setup(self) -> None:
        width, dtype = self.config.width, self.dtype
        self.local, self.local_norm = Linear(width, dtype), BatchNorm()
        self.joined, self.joined_norm = Linear(2 * width, dtype), BatchNorm()
        self.forward, self.backward, self.decoder = ([Lstm(width, dtype) for _ in range(LAYERS)] for _ in range(3))
        self.strip, self.gates = Linear(2 * width, dtype), Linear(4 * width, dtype)
        self.out = Linear(self.vocabulary, dtype)
        self.embed = nn.Embed(self.vocabulary, self.config.embedding, embedding_init=nn.initializers.normal(0.5))

    def glocal(self, batch: Batch) -> Float[Array, "batch photos 2*width"]:
        """z of Eq. 2: each photo's own feature, joined to a BiLSTM's view of it among the others."""
        mask, rate = batch["photo_mask"], self.config.dropout
        real = mask & batch["real"][:, None] if "real" in batch else mask
        x = local = self.local_norm(dropout(self, self.local(standardised(batch["features"])), rate), real)
        for forward, backward in zip(self.forward, self.backward, strict=True):
            before, after = forward(x, mask=mask)[0], backward(x[:, ::-1], mask=mask[:, ::-1])[0][:, ::-1]
            x = jnp.concatenate([before, after], axis=-1)
        return self.joined_norm(dropout(self, self.joined(jnp.concatenate([local, x], axis=-1)), rate), real)

    def context(self, z: Array, persona: Int[Array, " batch"], tables: PyTree) -> Float[Array, "batch photos context"]:
        """What the decoder is given of each photo, at each of its words."""
        variant, vector = self.config.persona, tables["vectors"][persona]
        if variant == "lepc":  # Eq. 5.
            z = _appended(z, vector)
        if variant == "sepc":  # Eq. 7. P − S is projected, since it and z differ in size.
            z += self.strip(vector - tables["story_vector"])[:, None]
        return z if variant == "none" else _appended(z, nn.one_hot(persona, len(tables["vectors"])))  # Eq. 4.

    def words(
        self, previous: Array, persona: Int[Array, " batch"], tables: PyTree
    ) -> Float[Array, "batch length word"]:
        """What the decoder is given of the word before."""
        variant, vector, x = self.config.persona, tables["vectors"][persona], self.embed(previous)
        if variant == "sepd":  # Eq. 8.
            return x + (vector - tables["story_vector"])[:, None]
        return _appended(x, vector) if variant == "lepd" else x  # Eq. 6.

    def encode(self, batch: Batch, tables: PyTree) -> Float[Array, "batch photos gates"]:
        return self.gates(self.context(self.glocal(batch), batch["persona"], tables))

    def decode(
        self, states: Float[Array, "rows layers 2 width"], words: Array, gates: Float[Array, "rows length gates"]
    ) -> tuple[Float[Array, "rows length vocabulary"], Array]:
        """Eq. 3. A story is one sequence, so the state carries from each sentence into the next."""
        x, after = words, []
        for index, layer in enumerate(self.decoder):
            x, state = layer(dropout(self, x, self.config.dropout), states[:, index], more=0.0 if index else gates)
            after.append(state)
        return self.out(dropout(self, x, self.config.dropout)), jnp.stack(after, axis=1)

    def __call__(self, batch: Batch, tables: PyTree) -> Float[Array, "batch length vocabulary"]:
        previous = jnp.pad(jnp.maximum(batch["target"][:, :-1], END), ((0, 0), (1, 0)), constant_values=END)
        gates = self.encode(batch, tables)
        gates = nn.one_hot(batch["target_photo"], gates.shape[1]) @ gates
        states = jnp.zeros((len(previous), LAYERS, 2, self.config.width))
        return self.decode(states, self.words(previous, batch["persona"], tables), gates)[0]


def _appended(x: Float[Array, "batch length width"], vector: Float[Array, "batch more"]) -> Array:
    return jnp.concatenate([x, jnp.broadcast_to(vector[:, None], (*x.shape[:2], vector.shape[-1]))], axis=-1)
