"""BERT (Devlin et al. 2019), for one text at a time."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from vst_jax.arrays import Bool, Float, Int
from vst_jax.models.layers import Linear
from vst_jax.models.transformer import Layer, layer_norm


@dataclasses.dataclass(frozen=True)
class BertShape:
    """Names and defaults are those of the checkpoints' `config.json`."""

    vocab_size: int = 30_522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    hidden_act: str = "gelu"
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12


class Bert(nn.Module):
    shape: BertShape
    dtype: str = "float32"

    def setup(self) -> None:
        shape, init = self.shape, nn.initializers.normal(0.02)
        self.tokens = self.param("tokens", init, (shape.vocab_size, shape.hidden_size))
        self.positions = self.param("positions", init, (shape.max_position_embeddings, shape.hidden_size))
        self.segments = self.param("segments", init, (shape.type_vocab_size, shape.hidden_size))
        self.norm, self.pooler = layer_norm(shape.layer_norm_eps), Linear(shape.hidden_size, self.dtype)
        sizes = (shape.num_attention_heads, shape.intermediate_size, shape.hidden_act)
        self.layers = [Layer(*sizes, self.dtype, 0.0, shape.layer_norm_eps) for _ in range(shape.num_hidden_layers)]

    def encode(
        self, x: Float[Array, "batch length width"], mask: Bool[Array, "batch length"], layers: int | None = None
    ) -> Float[Array, "batch length width"]:
        """The states after so many layers, from the tokens' embeddings, which may be mixtures."""
        x = self.norm(x + self.positions[: x.shape[1]] + self.segments[0])
        for layer in self.layers[:layers]:
            x, _ = layer(x, mask[:, None, None])
        return x

    def __call__(self, tokens: Int[Array, "batch length"]) -> Float[Array, "batch width"]:
        """The pooled output, for texts padded with -1."""
        return jnp.tanh(self.pooler(self.encode(self.tokens[tokens], tokens >= 0)[:, 0]))
