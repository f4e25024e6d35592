"""The encoder that reads a story's photos in order, with a position embedding and a bidirectional GRU."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from vst_jax.config import WINDOW
from vst_jax.nn.gru import Gru
from vst_jax.nn.layers import Linear, dropout


class SequenceEncoder(nn.Module):
    """An encoder that gives each photo a vector which also reflects its place in the story and the other photos."""

    width: int
    dtype: str
    dropout: float

    @nn.compact
    def __call__(
        self, features: Float[Array, "batch photos features"], mask: Bool[Array, "batch photos"]
    ) -> Float[Array, "batch photos width"]:
        """Encodes each story's photos. The GRUs skip those for which `mask` is false."""
        positions = self.param("positions", nn.initializers.normal(0.5), (WINDOW, self.width))
        x = Linear(self.width, self.dtype, name="photo")(dropout(self, features, self.dropout))
        x += positions[: x.shape[1]]

        half_width = self.width // 2
        start = jnp.zeros((len(x), half_width))
        forward = Gru(half_width, self.dtype, name="forward")(start, x, mask)
        backward = Gru(half_width, self.dtype, name="backward")(start, x[:, ::-1], mask[:, ::-1])[:, ::-1]
        context = jnp.concatenate([forward, backward], axis=-1)
        return dropout(self, nn.LayerNorm()(x + 2 * context), self.dropout)
