"""Classifiers of utterances (Kim 2014). They read embeddings, so that a distribution over words will do for a word."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.backbones.bert import Bert
from vst_jax.config import ClassifierConfig
from vst_jax.nn.layers import Linear, dropout


def _masked_mean(
    x: Float[Array, "batch length width"], mask: Bool[Array, "batch length"]
) -> Float[Array, "batch width"]:
    return (x * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True).clip(1)


class TextCnn(nn.Module):
    """Convolutions of several sizes over a text, max-pooled and then classified."""

    config: ClassifierConfig
    classes: int
    dtype: str

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch length width"], mask: Bool[Array, "batch length"]
    ) -> Float[Array, "batch classes"]:
        """Returns the logits of each text's class, from its embeddings."""
        config = self.config
        is_real = mask[..., None]
        features = []
        if config.reads != "plain":
            # On few examples, most of what pretrained vectors give comes through their mean.
            features.append(_masked_mean(x, mask))
            x = Linear(config.width, self.dtype, name="narrow")(dropout(self, x, config.dropout))
        length = x.shape[1]
        x = jnp.pad(x * is_real, ((0, 0), (0, max(config.filter_sizes) - 1), (0, 0)))
        for size in config.filter_sizes:
            spans = jnp.concatenate([x[:, start : start + length] for start in range(size)], axis=-1)
            responses = nn.relu(Linear(config.filters, self.dtype, name=f"filters_{size}")(spans))
            features.append((responses * is_real).max(axis=1))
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
        """Creates the CNNs and, if they are plain, a table of embeddings for each."""
        is_plain = self.config.reads == "plain"
        if is_plain:
            shape = (self.count, self.bert.config.vocab_size, self.config.width)
            self.tokens = self.param("tokens", nn.initializers.normal(0.1), shape)
        stacked_cnn = nn.vmap(
            TextCnn,
            variable_axes={"params": 0},
            split_rngs={"params": True, "dropout": True},
            in_axes=(0 if is_plain else None, None),
            out_axes=1,
            axis_size=self.count,
        )
        self.cnn = stacked_cnn(self.config, self.classes, self.dtype)

    def embed(self, pieces: Int[Array, "*batch"]) -> Float[Array, "#count *batch width"]:
        """Returns each CNN's embeddings of the word pieces, or BERT's for all of them."""
        return self.tokens[:, pieces] if self.config.reads == "plain" else self.bert.tokens[None, pieces]

    def read(
        self, x: Float[Array, "#count batch length width"], mask: Bool[Array, "batch length"]
    ) -> tuple[Array, Array]:
        """Returns the vectors that the CNNs are given for these embeddings, and their mask."""
        if self.config.reads == "plain":
            return x, mask
        if self.config.reads == "embeddings":
            return self.bert.encode(x[0], mask, 0), mask
        first, last = self.bert.tokens[jnp.array(self.brackets)]
        places = jnp.arange(mask.shape[1] + 2)
        end = mask.sum(axis=1, keepdims=True) + 1
        bracketed = jnp.pad(x[0], ((0, 0), (1, 1), (0, 0))).at[:, 0].set(first)
        bracketed = jnp.where((places == end)[..., None], last, bracketed)
        mask = places <= end
        return self.bert.encode(bracketed, mask, self.config.layers), mask

    def means(self, pieces: Int[Array, "batch length"]) -> Float[Array, "batch width"]:
        """Returns the mean of the vectors that the CNNs are given for each text."""
        return _masked_mean(*self.read(self.embed(pieces), pieces >= 0))

    def classify(
        self, x: Float[Array, "#count batch length width"], mask: Bool[Array, "batch length"]
    ) -> Float[Array, "batch count classes"]:
        """Returns each CNN's logits for texts that are given as embeddings."""
        return self.cnn(*self.read(x, mask))

    def __call__(self, pieces: Int[Array, "batch length"]) -> Float[Array, "batch count classes"]:
        """Returns each CNN's logits for texts that are given as word pieces, padded with -1."""
        return self.classify(self.embed(pieces), pieces >= 0)
