"""Implements BERT (Devlin et al. 2019) for single texts rather than pairs."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.nn.layers import Linear
from vst_jax.nn.transformer import Layer, layer_norm


@dataclasses.dataclass(frozen=True)
class BertConfig:
    """The sizes of a BERT, with the names and defaults of the checkpoints' `config.json`."""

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
    """A BERT encoder and pooler that has no dropout and puts every token in the first segment."""

    config: BertConfig
    dtype: str = "float32"

    def setup(self) -> None:
        """Creates the embeddings, the layers and the pooler."""
        config = self.config
        init = nn.initializers.normal(0.02)
        self.tokens = self.param("tokens", init, (config.vocab_size, config.hidden_size))
        self.positions = self.param("positions", init, (config.max_position_embeddings, config.hidden_size))
        self.segments = self.param("segments", init, (config.type_vocab_size, config.hidden_size))
        self.norm = layer_norm(config.layer_norm_eps)
        self.pooler = Linear(config.hidden_size, self.dtype)
        self.layers = [
            Layer(
                heads=config.num_attention_heads,
                hidden=config.intermediate_size,
                activation=config.hidden_act,
                dtype=self.dtype,
                dropout=0.0,
                epsilon=config.layer_norm_eps,
            )
            for _ in range(config.num_hidden_layers)
        ]

    def encode(
        self, x: Float[Array, "batch length width"], mask: Bool[Array, "batch length"], layers: int | None = None
    ) -> Float[Array, "batch length width"]:
        """Returns the states after the first `layers` layers, or all. `x` holds embeddings, or mixtures of them."""
        x = self.norm(x + self.positions[: x.shape[1]] + self.segments[0])
        for layer in self.layers[:layers]:
            x, _ = layer(x, mask[:, None, None])
        return x

    def __call__(self, tokens: Int[Array, "batch length"]) -> Float[Array, "batch width"]:
        """Returns the pooled output of texts that are padded with -1."""
        states = self.encode(self.tokens[tokens], mask=tokens >= 0)
        return jnp.tanh(self.pooler(states[:, 0]))
