"""A GRU over a sequence."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from vst_jax.nn.layers import Linear, project


def _update(state: Array, from_input: Array, from_state: Array) -> Array:
    """A GRU step (Cho et al. 2014), given the input's and the state's projections onto the three gates."""
    input_reset, input_update, input_new = jnp.split(from_input, 3, axis=-1)
    state_reset, state_update, state_new = jnp.split(from_state, 3, axis=-1)
    reset, update = nn.sigmoid(input_reset + state_reset), nn.sigmoid(input_update + state_update)
    return (1 - update) * jnp.tanh(input_new + reset * state_new) + update * state


class Gru(nn.Module):
    """Projects all the inputs at once, which leaves one product a step inside the scan."""

    width: int
    dtype: str

    @nn.compact
    def __call__(
        self,
        state: Float[Array, "batch width"],
        inputs: Float[Array, "batch length inputs"],
        mask: Bool[Array, "batch length"] | None = None,
        constant: Float[Array, "batch gates"] | float = 0.0,
    ) -> Float[Array, "batch length width"]:
        """The state after each input. `constant` is the projection of an input that is the same at every step."""
        gates = Linear(3 * self.width, self.dtype, name="input")(inputs).swapaxes(0, 1) + constant
        matrix = self.param("recurrent", nn.initializers.lecun_normal(), (self.width, 3 * self.width))
        matrix = matrix.astype(self.dtype)

        def step(state: Array, now: tuple[Array, Array | None]) -> tuple[Array, Array]:
            updated = _update(state, now[0], project(state, matrix, self.dtype))
            state = updated if now[1] is None else jnp.where(now[1][:, None], updated, state)
            return state, state

        return jax.lax.scan(step, state, (gates, None if mask is None else mask.T))[1].swapaxes(0, 1)
