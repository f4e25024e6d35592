"""Implements BART of any size (Lewis et al. 2020), with an explicit cache for decoding."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.nn.cache import Cache
from vst_jax.nn.layers import KeysValues, Linear, dropout, keys_values, project
from vst_jax.nn.transformer import Layer, layer_norm

POSITION_OFFSET = 2  # BART's position table starts with two unused rows.


@dataclasses.dataclass(frozen=True)
class BartConfig:
    """The sizes and special tokens of a BART, with the names and defaults of the checkpoints' `config.json`."""

    vocab_size: int = 50_265
    d_model: int = 1024
    encoder_layers: int = 12
    decoder_layers: int = 12
    encoder_attention_heads: int = 16
    decoder_attention_heads: int = 16
    encoder_ffn_dim: int = 4096
    decoder_ffn_dim: int = 4096
    max_position_embeddings: int = 1024
    activation_function: str = "gelu"
    scale_embedding: bool = False
    bos_token_id: int = 0
    pad_token_id: int = 1
    eos_token_id: int = 2
    decoder_start_token_id: int = 2


def empty_cache(config: BartConfig, dtype: str, rows: int, group: int) -> Cache:
    """Returns the decoder's cache with no room yet, for `rows` rows in groups of `group`."""
    heads = config.decoder_attention_heads
    values = jnp.zeros((rows // group, heads, 0, config.d_model // heads), dtype)
    return Cache.after([(values.swapaxes(2, 3), values)] * config.decoder_layers, group)


class Bart(nn.Module):
    """A BART that takes embeddings rather than tokens, so that a caller can put photos among the words."""

    config: BartConfig
    dtype: str = "float32"
    dropout: float = 0.0
    remat: bool = False

    def setup(self) -> None:
        """Creates the embeddings, the two stacks of layers, and the projections of the encoder's output."""
        config = self.config
        init = nn.initializers.normal(config.d_model**-0.5)
        positions_shape = (config.max_position_embeddings + POSITION_OFFSET, config.d_model)
        layer_class = nn.remat(Layer) if self.remat else Layer

        def stack(depth: int, heads: int, hidden: int) -> list[Layer]:
            return [
                layer_class(heads, hidden, config.activation_function, self.dtype, self.dropout) for _ in range(depth)
            ]

        self.tokens = self.param("tokens", init, (config.vocab_size, config.d_model))
        self.encoder_positions = self.param("encoder_positions", init, positions_shape)
        self.decoder_positions = self.param("decoder_positions", init, positions_shape)
        self.logit_bias = self.param("logit_bias", nn.initializers.zeros, (1, config.vocab_size))
        self.encoder_norm = layer_norm()
        self.decoder_norm = layer_norm()
        self.encoder = stack(config.encoder_layers, config.encoder_attention_heads, config.encoder_ffn_dim)
        self.decoder = stack(config.decoder_layers, config.decoder_attention_heads, config.decoder_ffn_dim)
        self.cross_kv = [Linear(2 * config.d_model, self.dtype) for _ in range(config.decoder_layers)]

    def embed(self, tokens: Int[Array, "*batch"]) -> Float[Array, "*batch width"]:
        """Returns the tokens' embeddings, without their positions."""
        scale = self.config.d_model**0.5 if self.config.scale_embedding else 1
        return self.tokens[tokens].astype(jnp.float32) * scale

    def encode(self, x: Float[Array, "batch source width"], mask: Bool[Array, "batch source"]) -> list[KeysValues]:
        """Runs the encoder, and returns what each decoder layer will attend to."""
        positions = self.encoder_positions[POSITION_OFFSET : POSITION_OFFSET + x.shape[1]]
        x = dropout(self, self.encoder_norm(x + positions), self.dropout)
        for layer in self.encoder:
            x, _ = layer(x, mask[:, None, None])
        memory = []
        for linear in self.cross_kv:
            keys, values = jnp.split(linear(x).astype(self.dtype), 2, axis=-1)
            memory.append(keys_values(keys, values, self.config.decoder_attention_heads))
        return memory

    def decode(
        self,
        x: Float[Array, "rows length width"],
        memory: list[KeysValues],
        source_mask: Bool[Array, "batch source"],
        cache: Cache | None = None,
        position: Array | int = 0,
    ) -> tuple[Float[Array, "rows length width"], Cache | None]:
        """Returns the decoder's output, and the updated cache if there is one.

        Args:
            x: The embeddings of whole texts or, with a cache, of one token a row. A story may have several
                consecutive rows.
            memory: What `encode` returned for the stories.
            source_mask: The mask that `encode` was given.
            cache: The keys and values of the earlier tokens.
            position: The place of the first token of `x` in its text.
        """
        places = position + jnp.arange(x.shape[1])
        mask = places <= places[:, None] if cache is None else cache.visible_at(position)[:, None]
        positions = self.decoder_positions[POSITION_OFFSET + places]
        x = dropout(self, self.decoder_norm(x + positions), self.dropout)
        updated_layers = []
        for index, layer in enumerate(self.decoder):
            layer_cache = None if cache is None else cache.layers[index]
            x, updated = layer(x, mask, (memory[index], source_mask), layer_cache, position)
            updated_layers.append(updated)
        if cache is None:
            return x, None
        return x, Cache(updated_layers, visible=mask[:, 0])

    def logits(
        self, x: Float[Array, "*batch width"], kept: Int[Array, " outputs"] | None = None
    ) -> Float[Array, "*batch outputs"]:
        """Returns the logits of all tokens, or only of those in `kept`."""
        rows = slice(None) if kept is None or len(kept) == self.config.vocab_size else kept
        return project(x, self.tokens[rows], self.dtype, "ni,oi->no") + self.logit_bias[0, rows]

    def __call__(
        self,
        source: Int[Array, "batch source"],
        mask: Bool[Array, "batch source"],
        target: Int[Array, "batch length"],
    ) -> Float[Array, "batch length vocabulary"]:
        """Returns the logits of the token that follows each token of `target`."""
        target_embeddings = self.embed(target)
        memory = self.encode(self.embed(source), mask)
        x, _ = self.decode(target_embeddings, memory, mask)
        return self.logits(x)
