"""The post-norm Transformer layer that BART and BERT share."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from vst_jax.nn.layers import ACTIVATIONS, KeysValues, Linear, attend, dropout, keys_values


def layer_norm(epsilon: float = 1e-5, name: str | None = None) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon, use_fast_variance=False, name=name)


class Layer(nn.Module):
    """An encoder layer or, given a memory to attend to, a decoder layer."""

    heads: int
    hidden: int
    activation: str
    dtype: str
    dropout: float
    epsilon: float = 1e-5

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows length width"],
        mask: Bool[Array, "#rows 1 #length keys"],
        memory: tuple[KeysValues, Array] | None = None,
        cache: KeysValues | None = None,
        position: Array | int = 0,
    ) -> tuple[Array, KeysValues]:
        width = x.shape[-1]

        def add(x: Array, update: Array, linear: str, norm: str) -> Array:
            return layer_norm(self.epsilon, norm)(
                x + dropout(self, Linear(width, self.dtype, name=linear)(update), self.dropout)
            )

        # With a cache, the rows of a group are its queries.
        qkv = Linear(3 * width, self.dtype, name="qkv")(x).reshape(len(cache[0] if cache else x), -1, 3 * width)
        query, keys, values = jnp.split(qkv, 3, axis=-1)
        own = keys_values(keys, values, self.heads)
        if cache is not None:
            write = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=position * keys.shape[1])
            own = write(cache[0], own[0].astype(self.dtype), axis=3), write(cache[1], own[1].astype(self.dtype), axis=2)
        x = add(x, attend(query, own, self.dtype, mask).reshape(x.shape), "out", "norm1")
        if memory is not None:
            source, source_mask = memory
            # The samples or beams of a story become its queries, so they share one copy of its keys and values.
            query = Linear(width, self.dtype, name="cross_q")(x).reshape(len(source_mask), -1, width)
            mixed = attend(query, source, self.dtype, source_mask[:, None, None])
            x = add(x, mixed.reshape(x.shape), "cross_out", "cross_norm")
        hidden = ACTIVATIONS[self.activation](Linear(self.hidden, self.dtype, name="fc1")(x))
        return add(x, hidden, "fc2", "norm2"), own
