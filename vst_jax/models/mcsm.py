"""The maximal clique selection module's network."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from vst_jax.config import SelectorConfig
from vst_jax.models.gat import GraphEncoder
from vst_jax.nn.layers import Linear, product
from vst_jax.parallel.devices import Batch
from vst_jax.types.trees import PyTree

_PRIOR_LOGITS = (-7.0, -3.5)  # About 0.1% of M_C is positive, and 3% of M_I.


class Mcsm(nn.Module):
    config: SelectorConfig
    dtype: str
    remat: bool = False

    @nn.compact
    def __call__(
        self, batch: Batch, tables: PyTree
    ) -> tuple[Float[Array, "batch nodes nodes"], Float[Array, "batch photos K"]]:
        """The logits of M_C and M_I (Eq. 3). M_C is made symmetric, since cliques need an undirected graph."""
        width = self.config.width
        photos, concepts = GraphEncoder(self.config, self.dtype, self.remat)(batch, tables)

        def times(name: str, x: Array) -> Array:
            return Linear(width, self.dtype, name=name)(x)

        nodes = concepts.reshape(len(concepts), -1, width)
        m_c = product("biw,bjw->bij", times("W_a", nodes), times("W_b", nodes), self.dtype)
        m_i = (times("W_c", photos)[:, :, None] * times("W_d", concepts)).sum(axis=-1)
        # Starting from the base rates spares the sigmoids a rush to zero, where the squared error has no gradient.
        offsets = self.param("offsets", lambda _: jnp.array(_PRIOR_LOGITS))
        return (m_c + m_c.swapaxes(1, 2)) / (2 * width) + offsets[0], m_i / width + offsets[1]
