"""Classifier-free guidance (Ho and Salimans 2022), which strengthens a voice."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

_SCALE = 2.0  # The guidance scale at a strength of one.
_PLAUSIBLE = 5.0  # How far below the best a token's log-probability may be, for a voice to raise it.


def guided(logits: Float[Array, "2*rows outputs"], strength: Float[Array, " rows"]) -> Float[Array, "rows outputs"]:
    """Combines the logits of the rows with the voice, which come first, with those of the same rows without it."""
    voiced, plain = jnp.split(jax.nn.log_softmax(logits), 2)
    gain = _SCALE * strength[:, None] * (voiced - plain)
    is_plausible = voiced > voiced.max(axis=-1, keepdims=True) - _PLAUSIBLE
    return plain + jnp.where(is_plausible, gain, jnp.minimum(gain, 0))
