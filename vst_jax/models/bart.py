"""BART of any size (Lewis et al. 2020), with an explicit cache for decoding."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from vst_jax.models.layers import ACTIVATIONS, Linear, attend, dropout, project, split_heads

POSITION_OFFSET = 2  # BART's position table starts with two unused rows.
KeysValues = tuple[Float[Array, "batch heads length size"], Float[Array, "batch heads length size"]]
Head = tuple[Float[Array, "outputs width"], Float[Array, " outputs"]]


@dataclasses.dataclass(frozen=True)
class BartShape:
    """Names and defaults are those of the checkpoints' `config.json`."""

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


def _norm(name: str | None = None) -> nn.LayerNorm:
    return nn.LayerNorm(1e-5, use_fast_variance=False, name=name)


class _Layer(nn.Module):
    """An encoder layer or, given a memory to attend to, a decoder layer."""

    heads: int
    hidden: int
    activation: str
    dtype: str
    dropout: float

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
            return _norm(norm)(x + dropout(self, Linear(width, self.dtype, name=linear)(update), self.dropout))

        query, keys, values = jnp.split(Linear(3 * width, self.dtype, name="qkv")(x), 3, axis=-1)
        keys, values = split_heads(keys, self.heads), split_heads(values, self.heads)
        if cache is not None:
            keys = jax.lax.dynamic_update_slice_in_dim(cache[0], keys, position, axis=2)
            values = jax.lax.dynamic_update_slice_in_dim(cache[1], values, position, axis=2)
        x = add(x, attend(query, keys, values, mask), "out", "norm1")
        if memory is not None:
            source, source_mask = memory
            # The samples or beams of a story become its queries, so they share one copy of its keys and values.
            query = Linear(width, self.dtype, name="cross_q")(x).reshape(len(source_mask), -1, width)
            x = add(x, attend(query, *source, source_mask[:, None, None]).reshape(x.shape), "cross_out", "cross_norm")
        hidden = ACTIVATIONS[self.activation](Linear(self.hidden, self.dtype, name="fc1")(x))
        return add(x, hidden, "fc2", "norm2"), (keys, values)


class Bart(nn.Module):
    """Works on embeddings rather than tokens, so that a caller can put photos among the words."""

    shape: BartShape
    dtype: str = "float32"
    dropout: float = 0.0
    remat: bool = False

    def setup(self) -> None:
        shape, init = self.shape, nn.initializers.normal(self.shape.d_model**-0.5)
        positions = (shape.max_position_embeddings + POSITION_OFFSET, shape.d_model)
        common = (shape.activation_function, self.dtype, self.dropout)
        layer = nn.remat(_Layer) if self.remat else _Layer
        self.tokens = self.param("tokens", init, (shape.vocab_size, shape.d_model))
        self.encoder_positions = self.param("encoder_positions", init, positions)
        self.decoder_positions = self.param("decoder_positions", init, positions)
        self.logit_bias = self.param("logit_bias", nn.initializers.zeros, (1, shape.vocab_size))
        self.encoder_norm, self.decoder_norm = _norm(), _norm()
        self.encoder = [
            layer(shape.encoder_attention_heads, shape.encoder_ffn_dim, *common) for _ in range(shape.encoder_layers)
        ]
        self.decoder = [
            layer(shape.decoder_attention_heads, shape.decoder_ffn_dim, *common) for _ in range(shape.decoder_layers)
        ]
        self.cross_kv = [Linear(2 * shape.d_model, self.dtype) for _ in range(shape.decoder_layers)]

    def embed(self, tokens: Int[Array, "*batch"]) -> Float[Array, "*batch width"]:
        return self.tokens[tokens].astype(jnp.float32) * (self.shape.d_model**0.5 if self.shape.scale_embedding else 1)

    def encode(self, x: Float[Array, "batch source width"], mask: Bool[Array, "batch source"]) -> list[KeysValues]:
        """Runs the encoder, and returns what each decoder layer will attend to."""
        positions = self.encoder_positions[POSITION_OFFSET : POSITION_OFFSET + x.shape[1]]
        x = dropout(self, self.encoder_norm(x + positions), self.dropout)
        for layer in self.encoder:
            x, _ = layer(x, mask[:, None, None])
        heads = self.shape.decoder_attention_heads
        pairs = (jnp.split(linear(x), 2, axis=-1) for linear in self.cross_kv)
        return [(split_heads(keys, heads), split_heads(values, heads)) for keys, values in pairs]

    def decode(
        self,
        x: Float[Array, "rows length width"],
        memory: list[KeysValues],
        source_mask: Bool[Array, "batch source"],
        cache: list[KeysValues] | None = None,
        position: Array | int = 0,
    ) -> tuple[Float[Array, "rows length width"], list[KeysValues]]:
        """The decoder's output for inputs that begin at `position`. A story may have several consecutive rows."""
        places = position + jnp.arange(x.shape[1])
        causal = jnp.arange(cache[0][0].shape[2] if cache else x.shape[1]) <= places[:, None]
        x = dropout(self, self.decoder_norm(x + self.decoder_positions[POSITION_OFFSET + places]), self.dropout)
        updated = []
        for index, layer in enumerate(self.decoder):
            x, stored = layer(x, causal, (memory[index], source_mask), cache[index] if cache else None, position)
            updated.append(stored)
        return x, updated

    def head(self, kept: Int[Array, " outputs"] | None = None) -> Head:
        """The output layer, for all tokens or some. Take it outside a loop, which would gather it at every step."""
        return (self.tokens, self.logit_bias[0]) if kept is None else (self.tokens[kept], self.logit_bias[0, kept])

    def logits(self, x: Float[Array, "*batch width"], head: Head) -> Float[Array, "*batch outputs"]:
        return project(x, head[0], self.dtype, "ni,oi->no") + head[1]

    def __call__(
        self,
        source: Int[Array, "batch source"],
        mask: Bool[Array, "batch source"],
        target: Int[Array, "batch length"],
    ) -> Float[Array, "batch length vocabulary"]:
        x, _ = self.decode(self.embed(target), self.encode(self.embed(source), mask), mask)
        return self.logits(x, self.head())


def empty_cache(shape: BartShape, rows: int, length: int) -> list[KeysValues]:
    heads = shape.decoder_attention_heads
    empty = jnp.zeros((rows, heads, length, shape.d_model // heads))
    return [(empty, empty)] * shape.decoder_layers
