"""Implements SigLIP's two towers (Zhai et al. 2023). SigLIP 2's fixed-resolution models have the same form."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from vst_jax.nn.layers import ACTIVATIONS, Linear, attend, keys_values


@dataclasses.dataclass(frozen=True)
class TowerConfig:
    """The sizes of a SigLIP tower, with the names and defaults of `config.json`, which leaves defaults out."""

    hidden_size: int = 768
    intermediate_size: int = 3072
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    hidden_act: str = "gelu_pytorch_tanh"
    layer_norm_eps: float = 1e-6
    image_size: int = 224
    patch_size: int = 16
    vocab_size: int = 32_000
    max_position_embeddings: int = 64
    projection_size: int | None = None


class _Part(nn.Module):
    """The building blocks that the towers and their layers share. Each adds its parameters to the calling module."""

    config: TowerConfig
    dtype: str = "float32"

    def norm(self, name: str, x: Array) -> Array:
        return nn.LayerNorm(self.config.layer_norm_eps, use_fast_variance=False, name=name)(x)

    def linear(self, name: str, x: Array, features: int) -> Array:
        return Linear(features, self.dtype, name=name)(x)

    def attention(self, query: Array, keys: Array, values: Array) -> Array:
        mixed = attend(query, keys_values(keys, values, self.config.num_attention_heads), self.dtype)
        return self.linear("out", mixed, self.config.hidden_size)

    def mlp(self, x: Array) -> Array:
        hidden = ACTIVATIONS[self.config.hidden_act](self.linear("fc1", x, self.config.intermediate_size))
        return self.linear("fc2", hidden, self.config.hidden_size)

    def encode(self, x: Array, last_only: bool = False) -> Array:
        """Adds the positions and runs the layers. With `last_only`, the last layer computes only the last position."""
        x += self.param("positions", nn.initializers.normal(0.02), x.shape[1:])
        layers = self.config.num_hidden_layers
        for index in range(layers):
            layer = _Layer(self.config, self.dtype, name=f"layers_{index}")
            x = layer(x, last_only=last_only and index == layers - 1)
        return self.norm("norm", x)


class _Layer(_Part):
    """A pre-norm Transformer layer."""

    @nn.compact
    def __call__(self, x: Float[Array, "batch length width"], last_only: bool) -> Array:
        qkv = self.linear("qkv", self.norm("norm1", x), 3 * x.shape[-1])
        query, keys, values = jnp.split(qkv, 3, axis=-1)
        if last_only:
            x = x[:, -1:]
            query = query[:, -1:]
        x += self.attention(query, keys, values)
        return x + self.mlp(self.norm("norm2", x))


class _AttentionPool(_Part):
    """A head that pools the patches by letting a learned probe attend to them."""

    @nn.compact
    def __call__(self, x: Float[Array, "batch patches width"]) -> Float[Array, "batch width"]:
        batch, _, width = x.shape
        probe = self.param("probe", nn.initializers.normal(1.0), (1, 1, width))
        probe = jnp.broadcast_to(probe, (batch, 1, width))
        # One layer projects both: the probe, in the first place, gives the query, and the patches give the rest.
        qkv = self.linear("qkv", jnp.concatenate([probe, x], axis=1), 3 * width)
        query, keys, values = jnp.split(qkv, 3, axis=-1)
        pooled = self.attention(query[:, :1], keys[:, 1:], values[:, 1:])[:, 0]
        return pooled + self.mlp(self.norm("norm", pooled))


class VisionTower(_Part):
    """The tower that turns a photo into one vector or, without its head, into one for each patch."""

    has_head: bool = True

    @nn.compact
    def __call__(self, pixels: Float[Array, "batch height width 3"]) -> Float[Array, "batch *patches features"]:
        """Cuts each photo into patches and encodes them. The head pools them into the photo's features."""
        size = self.config.patch_size
        per_side = self.config.image_size // size
        cropped = pixels[:, : per_side * size, : per_side * size]
        grid = cropped.reshape(-1, per_side, size, per_side, size, 3)
        # Each patch is flattened channel first, as the checkpoint's convolution filters are.
        patches = grid.transpose(0, 1, 3, 5, 2, 4).reshape(-1, per_side * per_side, 3 * size * size)
        x = self.encode(self.linear("patches", patches, self.config.hidden_size))
        return _AttentionPool(self.config, self.dtype, name="head")(x) if self.has_head else x


class TextTower(_Part):
    """The tower that turns a text into one vector.

    As in SigLIP's training, it takes texts padded to the full length, with no mask, and reads the last position.
    """

    @nn.compact
    def __call__(self, tokens: Int[Array, "batch length"]) -> Float[Array, "batch features"]:
        """Returns each text's features, which are a projection of its last position's state."""
        table = self.param("tokens", nn.initializers.normal(0.02), (self.config.vocab_size, self.config.hidden_size))
        x = self.encode(table[tokens], last_only=True)
        return self.linear("head", x[:, -1], self.config.projection_size or self.config.hidden_size)
