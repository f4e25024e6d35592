"""SigLIP's two towers (Zhai et al. 2023). SigLIP 2's fixed-resolution models have the same form."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from vst_jax.nn.layers import ACTIVATIONS, Linear, attend, keys_values


@dataclasses.dataclass(frozen=True)
class TowerConfig:
    """Names and defaults are those of the checkpoints' `config.json`, which leaves defaults out."""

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
        x += self.param("positions", nn.initializers.normal(0.02), x.shape[1:])
        layers = self.config.num_hidden_layers
        for index in range(layers):
            x = _Layer(self.config, self.dtype, name=f"layers_{index}")(x, last_only and index == layers - 1)
        return self.norm("norm", x)


class _Layer(_Part):
    @nn.compact
    def __call__(self, x: Float[Array, "batch length width"], last_only: bool) -> Array:
        query, keys, values = jnp.split(self.linear("qkv", self.norm("norm1", x), 3 * x.shape[-1]), 3, axis=-1)
        if last_only:
            x, query = x[:, -1:], query[:, -1:]
        x += self.attention(query, keys, values)
        return x + self.mlp(self.norm("norm2", x))


class _AttentionPool(_Part):
    @nn.compact
    def __call__(self, x: Float[Array, "batch patches width"]) -> Float[Array, "batch width"]:
        width = x.shape[-1]
        probe = jnp.broadcast_to(self.param("probe", nn.initializers.normal(1.0), (1, 1, width)), (len(x), 1, width))
        qkv = self.linear("qkv", jnp.concatenate([probe, x], axis=1), 3 * width)
        query, keys, values = jnp.split(qkv, 3, axis=-1)
        pooled = self.attention(query[:, :1], keys[:, 1:], values[:, 1:])[:, 0]
        return pooled + self.mlp(self.norm("norm", pooled))


class VisionTower(_Part):
    @nn.compact
    def __call__(self, pixels: Float[Array, "batch height width 3"]) -> Float[Array, "batch features"]:
        size = self.config.patch_size
        side = self.config.image_size // size
        grid = pixels[:, : side * size, : side * size].reshape(-1, side, size, side, size, 3)
        patches = grid.transpose(0, 1, 3, 5, 2, 4).reshape(-1, side * side, 3 * size * size)
        x = self.encode(self.linear("patches", patches, self.config.hidden_size))
        return _AttentionPool(self.config, self.dtype, name="head")(x)


class TextTower(_Part):
    """Takes texts padded to the full length, with no mask, and reads the last position: so SigLIP was trained."""

    @nn.compact
    def __call__(self, tokens: Int[Array, "batch length"]) -> Float[Array, "batch features"]:
        table = self.param("tokens", nn.initializers.normal(0.02), (self.config.vocab_size, self.config.hidden_size))
        x = self.encode(table[tokens], last_only=True)
        return self.linear("head", x[:, -1], self.config.projection_size or self.config.hidden_size)
