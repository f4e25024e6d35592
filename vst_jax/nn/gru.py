"""The GRU layer that the models run over sequences."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from vst_jax.nn.layers import Linear, project


def _next_state(
    state: Float[Array, "batch width"], from_input: Float[Array, "batch gates"], from_state: Float[Array, "batch gates"]
) -> Float[Array, "batch width"]:
    """Takes a GRU step (Cho et al. 2014), given the input's and the state's projections onto the three gates."""
    input_reset, input_update, input_new = jnp.split(from_input, 3, axis=-1)
    state_reset, state_update, state_new = jnp.split(from_state, 3, axis=-1)
    reset = nn.sigmoid(input_reset + state_reset)
    update = nn.sigmoid(input_update + state_update)
    return (1 - update) * jnp.tanh(input_new + reset * state_new) + update * state


class Gru(nn.Module):
    """A GRU layer that projects all its inputs at once, which leaves one product for each step of the scan."""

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
        """Returns the state after each input.

        Args:
            state: The state before the first input.
            inputs: The sequences to read.
            mask: Where it is false, the state stands still.
            constant: The projection onto the gates of an input that is the same at every step.
        """
        from_inputs = Linear(3 * self.width, self.dtype, name="input")(inputs).swapaxes(0, 1) + constant
        recurrent = self.param("recurrent", nn.initializers.lecun_normal(), (self.width, 3 * self.width))
        recurrent = recurrent.astype(self.dtype)

        def step(state: Array, step_inputs: tuple[Array, Array | None]) -> tuple[Array, Array]:
            from_input, is_present = step_inputs
            next_state = _next_state(state, from_input, project(state, recurrent, self.dtype))
            if is_present is not None:
                next_state = jnp.where(is_present[:, None], next_state, state)
            return next_state, next_state

        mask_by_step = None if mask is None else mask.T
        _, states = jax.lax.scan(step, state, (from_inputs, mask_by_step))
        return states.swapaxes(0, 1)
