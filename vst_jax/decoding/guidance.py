"""Classifier-free guidance (Ho and Salimans 2022), which strengthens a voice."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float


def guided(
    logits: Float[Array, "2*rows outputs"], scale: Float[Array, " rows"], margin: float
) -> Float[Array, "rows outputs"]:
    """Moves each row's log-probabilities without the voice towards, and past, those with it.

    Args:
        logits: The rows with the voice, and then the same rows without it.
        scale: Zero gives the rows without the voice, and one those with it.
        margin: A token is raised only if its log-probability with the voice is within this of the best.
    """
    voiced, plain = jnp.split(jax.nn.log_softmax(logits), 2)
    gain = scale[:, None] * (voiced - plain)
    is_plausible = voiced > voiced.max(axis=-1, keepdims=True) - margin
    return plain + jnp.where(is_plausible, gain, jnp.minimum(gain, 0))
