"""An LSTM layer over a sequence."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from vst_jax.nn.layers import Linear, project


class Lstm(nn.Module):
    """Projects all the inputs at once, which leaves one product a step inside the scan."""

    width: int
    dtype: str

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "batch length inputs"],
        state: Float[Array, "batch 2 width"] | None = None,
        mask: Bool[Array, "batch length"] | None = None,
        more: Float[Array, "batch length gates"] | float = 0.0,
    ) -> tuple[Float[Array, "batch length width"], Float[Array, "batch 2 width"]]:
        """The outputs, and the last output and cell, which stand still where `mask` is false.

        `more` is the projection of further inputs onto the gates.
        """
        gates = (Linear(4 * self.width, self.dtype, name="input")(inputs) + more).swapaxes(0, 1)
        matrix = self.param("recurrent", nn.initializers.lecun_normal(), (self.width, 4 * self.width))
        matrix = matrix.astype(self.dtype)

        def step(state: Array, now: tuple[Array, Array | None]) -> tuple[Array, Array]:
            admit, forget, new, show = jnp.split(now[0] + project(state[:, 0], matrix, self.dtype), 4, axis=-1)
            cell = nn.sigmoid(forget) * state[:, 1] + nn.sigmoid(admit) * jnp.tanh(new)
            updated = jnp.stack([nn.sigmoid(show) * jnp.tanh(cell), cell], axis=1)
            state = updated if now[1] is None else jnp.where(now[1][:, None, None], updated, state)
            return state, state[:, 0]

        state = jnp.zeros((len(inputs), 2, self.width)) if state is None else state
        state, outputs = jax.lax.scan(step, state, (gates, None if mask is None else mask.T))
        return outputs.swapaxes(0, 1), state
