"""An output layer of some of a model's tokens, laid out as decoding reads it fastest."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from vst_jax.nn.layers import BLOCK, MASKED, project
from vst_jax.types.trees import Params


def decoding_head(vectors: Float[Array, "outputs width"], biases: Float[Array, " outputs"], dtype: str) -> Params:
    """Returns the layer that `head_logits` applies, given a vector and a bias for each token."""
    padding = (0, -len(biases) % BLOCK)
    return {
        "kernel": jnp.pad(vectors.T.astype(dtype), ((0, 0), padding)),
        "bias": jnp.pad(biases, padding, constant_values=MASKED),
    }


def head_logits(head: Params, x: Float[Array, "rows width"]) -> Float[Array, "rows outputs"]:
    """Applies a `decoding_head`. The logits come in whole blocks, whose padding is masked."""
    return project(x, head["kernel"], head["kernel"].dtype.name) + head["bias"]
