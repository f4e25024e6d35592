"""The post-norm Transformer layer that BART and BERT share."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from vst_jax.nn.cache import written
from vst_jax.nn.layers import ACTIVATIONS, KeysValues, Linear, attend, dropout, keys_values


def layer_norm(epsilon: float = 1e-5, name: str | None = None) -> nn.LayerNorm:
    """Returns a layer norm that takes the variance around the mean, which rounds less than Flax's default."""
    return nn.LayerNorm(epsilon, use_fast_variance=False, name=name)


class Layer(nn.Module):
    """A Transformer layer that acts as an encoder's or, given a memory to attend to, as a decoder's."""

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
    ) -> tuple[Float[Array, "rows length width"], KeysValues]:
        """Returns the layer's output, and the keys and values of its self-attention.

        Args:
            x: The input states. With a cache, each row is one token.
            mask: The keys that each query of the self-attention may see.
            memory: The encoder's keys and values, and their mask.
            cache: The keys and values of earlier tokens. They are returned with those of `x` written in.
            position: The place of the tokens of `x` in their texts, if there is a cache.
        """
        attended, self_keys_values = self._self_attention(x, mask, cache, position)
        x = self._add_and_norm(x, attended, "out", "norm1")
        if memory is not None:
            x = self._add_and_norm(x, self._cross_attention(x, *memory), "cross_out", "cross_norm")
        hidden = ACTIVATIONS[self.activation](Linear(self.hidden, self.dtype, name="fc1")(x))
        return self._add_and_norm(x, hidden, "fc2", "norm2"), self_keys_values

    def _self_attention(
        self, x: Array, mask: Array, cache: KeysValues | None, position: Array | int
    ) -> tuple[Array, KeysValues]:
        width = x.shape[-1]
        # With a cache, the rows of a group become its queries, since they share one pool of keys and values.
        groups = len(x) if cache is None else len(cache[0])
        qkv = Linear(3 * width, self.dtype, name="qkv")(x).reshape(groups, -1, 3 * width)
        query, keys, values = jnp.split(qkv, 3, axis=-1)
        self_keys_values = keys_values(keys, values, self.heads)
        if cache is not None:
            rows_in_group = keys.shape[1]
            self_keys_values = written(cache, self_keys_values, position * rows_in_group)
        return attend(query, self_keys_values, self.dtype, mask).reshape(x.shape), self_keys_values

    def _cross_attention(self, x: Array, source: KeysValues, source_mask: Bool[Array, "batch source"]) -> Array:
        width = x.shape[-1]
        # The samples or beams of a story become its queries, so they share one copy of its keys and values.
        query = Linear(width, self.dtype, name="cross_q")(x).reshape(len(source_mask), -1, width)
        return attend(query, source, self.dtype, source_mask[:, None, None]).reshape(x.shape)

    def _add_and_norm(self, x: Array, update: Array, linear_name: str, norm_name: str) -> Array:
        """Projects a sublayer's result to the width of `x`, adds it to `x`, and normalises the sum."""
        norm = layer_norm(self.epsilon, norm_name)
        projected = Linear(x.shape[-1], self.dtype, name=linear_name)(update)
        return norm(x + dropout(self, projected, self.dropout))
