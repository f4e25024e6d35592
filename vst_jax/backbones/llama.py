"""Implements the Llama family of decoders (Touvron et al. 2023), such as SmolLM2, with an explicit cache."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.nn.cache import Cache, written
from vst_jax.nn.layers import ACTIVATIONS, KeysValues, Linear, attend, keys_values, project


@dataclasses.dataclass(frozen=True)
class LlamaConfig:
    """The sizes of a Llama, with the names and defaults of the checkpoints' `config.json`."""

    vocab_size: int = 32_000
    hidden_size: int = 4096
    intermediate_size: int = 11_008
    num_hidden_layers: int = 32
    num_attention_heads: int = 32
    num_key_value_heads: int = 32  # Several heads of queries may share one of keys and values.
    max_position_embeddings: int = 2048
    hidden_act: str = "silu"
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10_000.0
    tie_word_embeddings: bool = False
    bos_token_id: int = 1

    @property
    def head_size(self) -> int:
        """The width of one head."""
        return self.hidden_size // self.num_attention_heads


def _rotated(x: Float[Array, "batch length width"], places: Int[Array, " length"], config: LlamaConfig) -> Array:
    """Applies the rotary position embedding (Su et al. 2021) to each head, as pairs from its two halves."""
    half = config.head_size // 2
    angles = places[:, None, None] * config.rope_theta ** (-jnp.arange(half) / half)
    first, second = jnp.split(x.reshape(*x.shape[:2], -1, config.head_size), 2, axis=-1)
    cos = jnp.cos(angles)
    sin = jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).reshape(x.shape)


class _Layer(nn.Module):
    """A pre-norm layer with grouped-query attention and a gated feed-forward network."""

    config: LlamaConfig
    dtype: str

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch length width"],
        places: Int[Array, " length"],
        mask: Bool[Array, "#batch length keys"],
        cache: KeysValues | None = None,
        entry: Array | int = 0,
    ) -> tuple[Float[Array, "batch length width"], KeysValues]:
        """Returns the layer's output, and its keys and values. With a cache, they are written into it at `entry`."""
        config = self.config
        width = config.hidden_size
        shared_width = config.num_key_value_heads * config.head_size
        qkv = self._linear("qkv", self._norm("norm1", x), width + 2 * shared_width)
        query, keys, values = jnp.split(qkv, [width, width + shared_width], axis=-1)
        source = keys_values(_rotated(keys, places, config), values, config.num_key_value_heads)
        if cache is not None:
            source = written(cache, source, entry)
        x += self._linear("out", self._attend(_rotated(query, places, config), source, mask), width)

        gate, hidden = jnp.split(self._linear("fc1", self._norm("norm2", x), 2 * config.intermediate_size), 2, axis=-1)
        return x + self._linear("fc2", ACTIVATIONS[config.hidden_act](gate) * hidden, width), source

    def _attend(self, query: Float[Array, "batch length width"], source: KeysValues, mask: Array) -> Array:
        """Lets the heads that share keys and values attend as so many queries of one head, so that none is copied."""
        batch, length, _ = query.shape
        heads = self.config.num_key_value_heads
        sharing = self.config.num_attention_heads // heads
        as_queries = (
            query.reshape(batch, length, heads, sharing, -1).swapaxes(2, 3).reshape(batch, length * sharing, -1)
        )
        attended = attend(as_queries, source, self.dtype, mask.repeat(sharing, axis=1)[:, None])
        return attended.reshape(batch, length, sharing, heads, -1).swapaxes(2, 3).reshape(query.shape)

    def _norm(self, name: str, x: Array) -> Array:
        return nn.RMSNorm(self.config.rms_norm_eps, name=name)(x)

    def _linear(self, name: str, x: Array, features: int) -> Array:
        return Linear(features, self.dtype, use_bias=False, name=name)(x)


class Llama(nn.Module):
    """A Llama that takes embeddings rather than tokens, so that a caller can put photos among the words."""

    config: LlamaConfig
    dtype: str = "float32"
    remat: bool = False

    def setup(self) -> None:
        """Creates the embeddings, the layers, and an output layer unless it is tied to the embeddings."""
        config = self.config
        self.tokens = self.param("tokens", nn.initializers.normal(0.02), (config.vocab_size, config.hidden_size))
        layer_class = nn.remat(_Layer) if self.remat else _Layer
        self.layers = [layer_class(config, self.dtype) for _ in range(config.num_hidden_layers)]
        self.norm = nn.RMSNorm(config.rms_norm_eps)
        if not config.tie_word_embeddings:
            self.head = Linear(config.vocab_size, self.dtype, use_bias=False)

    def embed(self, tokens: Int[Array, "*batch"]) -> Float[Array, "*batch width"]:
        """Returns the tokens' embeddings."""
        return self.tokens[tokens].astype(jnp.float32)

    def prefill(
        self, x: Float[Array, "batch length width"], group: int = 1, mask: Bool[Array, "batch length"] | None = None
    ) -> tuple[Float[Array, "batch length width"], Cache]:
        """Reads prompts, and returns their last states and a cache for `group` rows after each.

        If there is a `mask`, nothing attends to the places where it is false.
        """
        places = jnp.arange(x.shape[1])
        is_read = jnp.ones((1, 1, len(places)), bool) if mask is None else mask[:, None]
        layers = []
        for layer in self.layers:
            x, (keys, values) = layer(x, places, is_read & (places <= places[:, None]))
            layers.append((keys.astype(self.dtype), values.astype(self.dtype)))
        cache = Cache.after(layers, group)
        return x, cache.replace(visible=cache.visible & is_read)

    def extend(
        self, x: Float[Array, "rows width"], cache: Cache, position: Array | int
    ) -> tuple[Float[Array, "rows width"], Cache]:
        """Reads one more embedding of each row, `position` places after its prompt, and returns its last state."""
        mask = cache.visible_at(position)
        groups, group, _ = mask.shape
        # The rows of a group become its queries, since they share one pool of keys and values.
        x = x.reshape(groups, group, -1)
        places = jnp.full(group, cache.prompt_length + position)
        layers = []
        for layer, cached in zip(self.layers, cache.layers, strict=True):
            x, updated = layer(x, places, mask, cached, cache.first_entry(position))
            layers.append(updated)
        return x.reshape(groups * group, -1), cache.replace(layers=layers, visible=mask)

    def step(
        self, tokens: Int[Array, " rows"], cache: Cache, position: Array | int
    ) -> tuple[Float[Array, "rows vocabulary"], Cache]:
        """Reads one more token of each row, and returns the next one's logits."""
        x, cache = self.extend(self.embed(tokens), cache, position)
        return self.logits(x), cache

    def logits(
        self, x: Float[Array, "*batch width"], kept: Int[Array, " outputs"] | slice = slice(None)
    ) -> Float[Array, "*batch outputs"]:
        """Returns the logits for the last layer's states: those of all tokens, or only of those in `kept`."""
        if self.config.tie_word_embeddings:
            return project(self.norm(x), self.tokens[kept], self.dtype, "ni,oi->no")
        return self.head(self.norm(x))[..., kept]

    def __call__(self, tokens: Int[Array, "batch length"]) -> Float[Array, "batch length vocabulary"]:
        """Returns the logits of the token that follows each one."""
        x, _ = self.prefill(self.embed(tokens))
        return self.logits(x)
