"""The sequential selection module's network: a GRU that copies one node after another (Eq. 1)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.config import SelectorConfig
from vst_jax.models.gat import GraphEncoder
from vst_jax.nn.gru import Gru
from vst_jax.nn.layers import MASKED, Linear
from vst_jax.parallel.devices import Batch
from vst_jax.types.trees import PyTree


class Choices(struct.PyTreeNode):
    """A story's nodes, then <end>, then <start>, which is never chosen."""

    vectors: Float[Array, "batch choices width"]
    keys: Float[Array, "batch choices width"]
    allowed: Bool[Array, "batch choices"]


class Ssm(nn.Module):
    config: SelectorConfig
    dtype: str
    remat: bool = False

    def setup(self) -> None:
        width = self.config.width
        self.encoder, self.gru = GraphEncoder(self.config, self.dtype, self.remat), Gru(width, self.dtype)
        self.first, self.W_h, self.W_c = (Linear(width, self.dtype) for _ in range(3))
        self.markers = self.param("markers", nn.initializers.uniform(2.0), (2, width))

    def encode(self, batch: Batch, tables: PyTree) -> tuple[Float[Array, "batch width"], Choices]:
        """The GRU's first state, and what it chooses among."""
        photos, concepts = self.encoder(batch, tables)
        rows, present = len(photos), batch["photo_mask"][..., None]
        markers = jnp.broadcast_to(jax.lax.stop_gradient(self.markers) - 1, (rows, *self.markers.shape))
        vectors = jnp.concatenate([concepts.reshape(rows, -1, self.config.width), markers], axis=1)
        real = batch["candidates"].reshape(rows, -1) >= 0
        allowed = jnp.concatenate([real, jnp.tile(jnp.array([True, False]), (rows, 1))], axis=1)
        state = jnp.tanh(self.first((photos * present).sum(axis=1) / present.sum(axis=1)))
        return state, Choices(vectors, self.W_c(vectors), allowed)

    def follow(
        self, state: Array, choices: Choices, previous: Int[Array, "batch steps"]
    ) -> tuple[Float[Array, "batch steps choices"], Array]:
        """The logits of p_S after each previous choice, and the last state."""
        states = self.gru(state, jnp.take_along_axis(choices.vectors, previous[..., None], axis=1))
        logits = jnp.einsum("bsw,bcw->bsc", self.W_h(states), choices.keys) * self.config.width**-0.5
        return jnp.where(choices.allowed[:, None], logits, MASKED), states[:, -1]

    def __call__(self, batch: Batch, tables: PyTree) -> Float[Array, "batch steps choices"]:
        state, choices = self.encode(batch, tables)
        start = choices.allowed.shape[1] - 1
        previous = jnp.pad(batch["order"][:, :-1], ((0, 0), (1, 0)), constant_values=start)
        picked = (previous[..., None] == jnp.arange(start + 1)).cumsum(axis=1) > 0
        return jnp.where(picked, MASKED, self.follow(state, choices, previous)[0])
