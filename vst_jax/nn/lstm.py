"""The LSTM layer that the models run over sequences."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from vst_jax.nn.layers import Linear, project


def _next_state(cell: Float[Array, "batch width"], gates: Float[Array, "batch gates"]) -> Float[Array, "batch 2 width"]:
    """Takes an LSTM step, given the summed projections onto the four gates, and returns the output and cell."""
    input_gate, forget_gate, candidate, output_gate = jnp.split(gates, 4, axis=-1)
    cell = nn.sigmoid(forget_gate) * cell + nn.sigmoid(input_gate) * jnp.tanh(candidate)
    output = nn.sigmoid(output_gate) * jnp.tanh(cell)
    return jnp.stack([output, cell], axis=1)


class Lstm(nn.Module):
    """An LSTM layer that projects all its inputs at once, which leaves one product for each step of the scan."""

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
        """Returns the output after each input, and the last state.

        Args:
            inputs: The sequences to read.
            state: The output and the cell before the first input. The default is zeros.
            mask: Where it is false, the state stands still.
            more: The projection of further inputs onto the gates.
        """
        from_inputs = (Linear(4 * self.width, self.dtype, name="input")(inputs) + more).swapaxes(0, 1)
        recurrent = self.param("recurrent", nn.initializers.lecun_normal(), (self.width, 4 * self.width))
        recurrent = recurrent.astype(self.dtype)

        def step(state: Array, step_inputs: tuple[Array, Array | None]) -> tuple[Array, Array]:
            from_input, is_present = step_inputs
            output = state[:, 0]
            cell = state[:, 1]
            next_state = _next_state(cell, from_input + project(output, recurrent, self.dtype))
            if is_present is not None:
                next_state = jnp.where(is_present[:, None, None], next_state, state)
            return next_state, next_state[:, 0]

        if state is None:
            state = jnp.zeros((len(inputs), 2, self.width))
        mask_by_step = None if mask is None else mask.T
        last_state, outputs = jax.lax.scan(step, state, (from_inputs, mask_by_step))
        return outputs.swapaxes(0, 1), last_state
