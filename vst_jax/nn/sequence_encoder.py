"""The photos of a story in their order: a position embedding, then a bidirectional GRU."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from vst_jax.config import WINDOW
from vst_jax.nn.gru import Gru
from vst_jax.nn.layers import Linear, dropout


class SequenceEncoder(nn.Module):
    width: int
    dtype: str
    dropout: float

    @nn.compact
    def __call__(
        self, features: Float[Array, "batch photos features"], mask: Bool[Array, "batch photos"]
    ) -> Float[Array, "batch photos width"]:
        positions = self.param("positions", nn.initializers.normal(0.5), (WINDOW, self.width))
        x = Linear(self.width, self.dtype, name="photo")(dropout(self, features, self.dropout))
        x += positions[: x.shape[1]]
        start = jnp.zeros((len(x), self.width // 2))
        forward = Gru(self.width // 2, self.dtype, name="forward")(start, x, mask)
        backward = Gru(self.width // 2, self.dtype, name="backward")(start, x[:, ::-1], mask[:, ::-1])[:, ::-1]
        return dropout(self, nn.LayerNorm()(x + 2 * jnp.concatenate([forward, backward], axis=-1)), self.dropout)
