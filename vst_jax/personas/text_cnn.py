"""Classifiers of utterances (Kim 2014). They read embeddings, so that a distribution over words will do for a word."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from vst_jax.backbones.bert import Bert
from vst_jax.config import ClassifierConfig
from vst_jax.nn.layers import Linear, dropout

_WINDOWS = (3, 4, 5)


def pooled(x: Float[Array, "batch length width"], mask: Bool[Array, "batch length"]) -> Float[Array, "batch width"]:
    return (x * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True).clip(1)


class TextCnn(nn.Module):
    config: ClassifierConfig
    classes: int
    dtype: str

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch length width"], mask: Bool[Array, "batch length"]
    ) -> Float[Array, "batch classes"]:
        config, real, features = self.config, mask[..., None], []
        if config.reads != "plain":
            # On few examples, most of what pretrained vectors give comes through their mean.
            features.append(pooled(x, mask))
            x = Linear(config.width, self.dtype, name="narrow")(dropout(self, x, config.dropout))
        x, length = jnp.pad(x * real, ((0, 0), (0, max(_WINDOWS) - 1), (0, 0))), x.shape[1]
        for size in _WINDOWS:
            windows = jnp.concatenate([x[:, start : start + length] for start in range(size)], axis=-1)
            features.append(
                (nn.relu(Linear(config.filters, self.dtype, name=f"filters_{size}")(windows)) * real).max(axis=1)
            )
        joined = dropout(self, jnp.concatenate(features, axis=-1), config.dropout)
        return Linear(self.classes, self.dtype, nn.initializers.zeros, name="out")(joined)


class Classifiers(nn.Module):
    """Several CNNs that share no learned parameter. They read BERT's word pieces and, unless plain, a frozen BERT."""

    config: ClassifierConfig
    bert: Bert
    count: int
    classes: int
    dtype: str
    brackets: tuple[int, int]  # The pieces that BERT expects before and after a text.

    def setup(self) -> None:
        if self.config.reads == "plain":
            shape = (self.count, self.bert.config.vocab_size, self.config.width)
            self.tokens = self.param("tokens", nn.initializers.normal(0.1), shape)
        inputs = (0 if self.config.reads == "plain" else None, None)
        each = nn.vmap(TextCnn, {"params": 0}, {"params": True, "dropout": True}, inputs, 1, self.count)
        self.cnn = each(self.config, self.classes, self.dtype)

    def embed(self, pieces: Array) -> Float[Array, "#count *batch width"]:
        return self.tokens[:, pieces] if self.config.reads == "plain" else self.bert.tokens[None, pieces]

    def read(
        self, x: Float[Array, "#count batch length width"], mask: Bool[Array, "batch length"]
    ) -> tuple[Array, Array]:
        """What the CNNs are given, and its mask."""
        if self.config.reads == "plain":
            return x, mask
        if self.config.reads == "embeddings":
            return self.bert.encode(x[0], mask, 0), mask
        (first, last), places = self.bert.tokens[jnp.array(self.brackets)], jnp.arange(mask.shape[1] + 2)
        end, x = mask.sum(axis=1, keepdims=True) + 1, jnp.pad(x[0], ((0, 0), (1, 1), (0, 0))).at[:, 0].set(first)
        return self.bert.encode(
            jnp.where((places == end)[..., None], last, x), places <= end, self.config.layers
        ), places <= end

    def means(self, pieces: Array) -> Float[Array, "batch width"]:
        return pooled(*self.read(self.embed(pieces), pieces >= 0))

    def classify(self, x: Array, mask: Array) -> Float[Array, "batch count classes"]:
        return self.cnn(*self.read(x, mask))

    def __call__(self, pieces: Array) -> Float[Array, "batch count classes"]:
        """For texts padded with -1."""
        return self.classify(self.embed(pieces), pieces >= 0)
