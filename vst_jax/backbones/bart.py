"""BART of any size (Lewis et al. 2020), with an explicit cache for decoding."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.nn.layers import BLOCK, MASKED, KeysValues, Linear, dropout, keys_values, project
from vst_jax.nn.transformer import Layer, layer_norm
from vst_jax.types.trees import PyTree

POSITION_OFFSET = 2  # BART's position table starts with two unused rows.


@dataclasses.dataclass(frozen=True)
class BartConfig:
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


class Cache(struct.PyTreeNode):
    """The decoder's keys and values so far. A group of rows, such as a story's beams, keeps them in one pool.

    Each row sees only the entries of its own history, so a beam takes over another's by copying that row of `visible`,
    and the keys and values never move.
    """

    layers: list[KeysValues]  # Entry `position * group + row` of each group.
    visible: Bool[Array, "groups group entries"]

    @classmethod
    def empty(cls, config: BartConfig, dtype: str, rows: int, group: int) -> "Cache":
        heads = config.decoder_attention_heads
        values = jnp.zeros((rows // group, heads, 0, config.d_model // heads), dtype)
        return cls([(values.swapaxes(2, 3), values)] * config.decoder_layers, jnp.zeros((len(values), group, 0), bool))

    def grown(self, length: int) -> "Cache":
        """With room for so many tokens a row."""
        more = length * self.visible.shape[1] - self.visible.shape[2]

        def padded(x: Array, axis: int) -> Array:
            return jnp.pad(x, [(0, more * (own == axis)) for own in range(x.ndim)])

        return Cache([(padded(keys, 3), padded(values, 2)) for keys, values in self.layers], padded(self.visible, 2))

    def __getitem__(self, rows: Int[Array, " rows"]) -> "Cache":
        """Each row goes on from the named one, which is in its group. Further sets of as many rows follow suit."""
        return self.replace(
            visible=self.visible.reshape(-1, len(rows), self.visible.shape[-1])[:, rows].reshape(self.visible.shape)
        )


class Bart(nn.Module):
    """Works on embeddings rather than tokens, so that a caller can put photos among the words."""

    config: BartConfig
    dtype: str = "float32"
    dropout: float = 0.0
    remat: bool = False

    def setup(self) -> None:
        config, init = self.config, nn.initializers.normal(self.config.d_model**-0.5)
        positions = (config.max_position_embeddings + POSITION_OFFSET, config.d_model)
        common = (config.activation_function, self.dtype, self.dropout)
        layer = nn.remat(Layer) if self.remat else Layer
        self.tokens = self.param("tokens", init, (config.vocab_size, config.d_model))
        self.encoder_positions = self.param("encoder_positions", init, positions)
        self.decoder_positions = self.param("decoder_positions", init, positions)
        self.logit_bias = self.param("logit_bias", nn.initializers.zeros, (1, config.vocab_size))
        self.encoder_norm, self.decoder_norm = layer_norm(), layer_norm()
        self.encoder = [
            layer(config.encoder_attention_heads, config.encoder_ffn_dim, *common) for _ in range(config.encoder_layers)
        ]
        self.decoder = [
            layer(config.decoder_attention_heads, config.decoder_ffn_dim, *common) for _ in range(config.decoder_layers)
        ]
        self.cross_kv = [Linear(2 * config.d_model, self.dtype) for _ in range(config.decoder_layers)]

    def embed(self, tokens: Int[Array, "*batch"]) -> Float[Array, "*batch width"]:
        return self.tokens[tokens].astype(jnp.float32) * (
            self.config.d_model**0.5 if self.config.scale_embedding else 1
        )

    def encode(self, x: Float[Array, "batch source width"], mask: Bool[Array, "batch source"]) -> list[KeysValues]:
        """Runs the encoder, and returns what each decoder layer will attend to."""
        positions = self.encoder_positions[POSITION_OFFSET : POSITION_OFFSET + x.shape[1]]
        x = dropout(self, self.encoder_norm(x + positions), self.dropout)
        for layer in self.encoder:
            x, _ = layer(x, mask[:, None, None])
        heads = self.config.decoder_attention_heads
        pairs = (jnp.split(linear(x).astype(self.dtype), 2, axis=-1) for linear in self.cross_kv)
        return [keys_values(keys, values, heads) for keys, values in pairs]

    def decode(
        self,
        x: Float[Array, "rows length width"],
        memory: list[KeysValues],
        source_mask: Bool[Array, "batch source"],
        cache: Cache | None = None,
        position: Array | int = 0,
    ) -> tuple[Float[Array, "rows length width"], Cache | None]:
        """The decoder's output for whole texts or, with a cache, for one token a row at `position`.

        A story may have several consecutive rows.
        """
        places = position + jnp.arange(x.shape[1])
        mask = places <= places[:, None]
        if cache is not None:
            group, entries = cache.visible.shape[1:]
            mask = (cache.visible | (jnp.arange(entries) == position * group + jnp.arange(group)[:, None]))[:, None]
        x = dropout(self, self.decoder_norm(x + self.decoder_positions[POSITION_OFFSET + places]), self.dropout)
        updated = []
        for index, layer in enumerate(self.decoder):
            x, stored = layer(x, mask, (memory[index], source_mask), cache.layers[index] if cache else None, position)
            updated.append(stored)
        return x, cache and Cache(updated, mask[:, 0])

    def logits(
        self, x: Float[Array, "*batch width"], kept: Int[Array, " outputs"] | None = None
    ) -> Float[Array, "*batch outputs"]:
        """For all tokens, or some."""
        rows = slice(None) if kept is None or len(kept) == self.config.vocab_size else kept
        return project(x, self.tokens[rows], self.dtype, "ni,oi->no") + self.logit_bias[0, rows]

    def __call__(
        self,
        source: Int[Array, "batch source"],
        mask: Bool[Array, "batch source"],
        target: Int[Array, "batch length"],
    ) -> Float[Array, "batch length vocabulary"]:
        x, _ = self.decode(self.embed(target), self.encode(self.embed(source), mask), mask)
        return self.logits(x)


def decoding_head(params: PyTree, kept: np.ndarray, dtype: str) -> PyTree:
    """The output layer for some tokens, laid out once as decoding reads it fastest, for `head_logits`."""
    padding = (0, -len(kept) % BLOCK)
    return {
        "kernel": jnp.pad(params["tokens"][kept].T.astype(dtype), ((0, 0), padding)),
        "bias": jnp.pad(params["logit_bias"][0, kept], padding, constant_values=MASKED),
    }


def head_logits(head: PyTree, x: Float[Array, "rows width"]) -> Float[Array, "rows outputs"]:
    return project(x, head["kernel"], head["kernel"].dtype.name) + head["bias"]
