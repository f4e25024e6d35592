"""The form in which a component gives its loss, and the cross-entropy of tokens."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Float, Int, Real

from vst_jax.types.trees import AnyArray, Params


class Losses(struct.PyTreeNode):
    """Each example's loss as a sum, with the number of its terms. The training step divides one by the other."""

    totals: Float[Array, " batch"]
    counts: Real[Array, " batch"]
    # These are new values for any parameters that are tracked and not learned, such as batch norm's means.
    tracked: Params = struct.field(default_factory=dict)


def _cross_entropy_forward(logits: Array, targets: Array) -> tuple[Array, tuple[Array, Array, Array]]:
    log_total = jax.nn.logsumexp(logits, axis=-1)
    target_logits = jnp.take_along_axis(logits, targets[..., None], axis=-1)[..., 0]
    return log_total - target_logits, (logits, targets, log_total)


def _cross_entropy_backward(saved: tuple[Array, Array, Array], grad: Array) -> tuple[Array, None]:
    logits, targets, log_total = saved
    is_target = jnp.arange(logits.shape[-1]) == targets[..., None]
    return (jnp.exp(logits - log_total[..., None]) - is_target) * grad[..., None], None


# Written out, the gradient is one pass over the logits, which are a step's largest array.
_cross_entropy = jax.custom_vjp(lambda logits, targets: _cross_entropy_forward(logits, targets)[0])
_cross_entropy.defvjp(_cross_entropy_forward, _cross_entropy_backward)


def token_losses(logits: Float[Array, "batch *steps choices"], targets: Int[AnyArray, "batch *steps"]) -> Losses:
    """Returns each example's cross-entropy over its targets. A target of -1 is padding."""
    is_real = jnp.asarray(targets) >= 0
    losses = jnp.where(is_real, _cross_entropy(logits, targets), 0)
    return Losses(losses.reshape(len(losses), -1).sum(axis=1), is_real.reshape(len(losses), -1).sum(axis=1))
