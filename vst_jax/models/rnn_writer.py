"""The RNN writers: one GRU that writes each photo's passage apart (Eq. 7 and 8), and the ways concepts reach it."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.config import WriterConfig
from vst_jax.nn.gru import Gru
from vst_jax.nn.layers import MASKED, Linear, dropout, standardised
from vst_jax.nn.sequence_encoder import SequenceEncoder
from vst_jax.parallel.devices import Batch
from vst_jax.types.trees import PyTree

END = 0  # Also the start token.
_BOOST = 5.0  # What KS's full attention on a concept adds to the logits of its words.


class Context(NamedTuple):
    """What stays the same while a passage is written."""

    gates: Float[Array, "passages gates"]  # The projection of [I; v].
    boost: Float[Array, "passages #vocabulary"]


class MultiHeadPooling(nn.Module):
    """Pools the planned concepts (Liu and Lapata 2019)."""

    heads: int
    dtype: str

    @nn.compact
    def __call__(
        self, photos: Array, concepts: Float[Array, "batch photos concepts width"], real: Bool[Array, "..."]
    ) -> tuple[Float[Array, "batch photos width"], Float[Array, "batch photos concepts"]]:
        scores = Linear(self.heads, self.dtype, name="score")(concepts)
        weights = jax.nn.softmax(jnp.where(real[..., None], scores, MASKED), axis=2) * real[..., None]
        values = Linear(photos.shape[-1], self.dtype, name="value")(concepts).reshape(*weights.shape, -1)
        return (weights[..., None] * values).sum(axis=2).reshape(photos.shape), weights.mean(axis=-1)


class SigmoidAttention(nn.Module):
    """Lets each photo weigh all its candidates, each apart from the others (Yang et al. 2019)."""

    dtype: str

    @nn.compact
    def __call__(
        self, photos: Array, concepts: Float[Array, "batch photos concepts width"], real: Bool[Array, "..."]
    ) -> tuple[Float[Array, "batch photos width"], Float[Array, "batch photos concepts"]]:
        # The scale and the shift start every weight low and far from saturation: few candidates get used.
        query = Linear(photos.shape[-1], self.dtype, name="query")(photos) * photos.shape[-1] ** -0.75
        weights = nn.sigmoid((query[:, :, None] * concepts).sum(axis=-1) - 1) * real
        return (weights[..., None] * concepts).sum(axis=2) / (1 + weights.sum(axis=2, keepdims=True)), weights


class RnnWriter(nn.Module):
    config: WriterConfig
    vocabulary: int
    dtype: str
    pool: nn.Module | None  # None for INet, which reads no concepts.

    def setup(self) -> None:
        width = self.config.width
        self.encoder, self.gru = SequenceEncoder(width, self.dtype, self.config.dropout), Gru(width, self.dtype)
        self.concept, self.first = Linear(width, self.dtype), Linear(width, self.dtype)
        self.context, self.W_s = Linear(3 * width, self.dtype), Linear(self.vocabulary, self.dtype)
        self.embed = nn.Embed(self.vocabulary, width, embedding_init=nn.initializers.normal(0.5))

    def encode(self, batch: Batch, tables: PyTree) -> tuple[Float[Array, "passages width"], Context, Array | None]:
        """Each passage's first state and its context; and the weight that each concept got."""
        features = standardised(batch["features"]) * batch["seen"][..., None]
        photos, weights = self.encoder(features, batch["photo_mask"]), None
        if self.pool is not None:
            words = self.concept(standardised(tables["embeddings"]))
            pooled, weights = self.pool(photos, words[batch["concepts"]], batch["concepts"] >= 0)
            photos = jnp.concatenate([photos, dropout(self, pooled, self.config.dropout)], axis=-1)
        photos = photos.reshape(-1, photos.shape[-1])
        boost = jnp.zeros((len(photos), 1))
        if weights is not None and "concept_of_word" in tables:
            concepts, passage = batch["concepts"].reshape(len(photos), -1), jnp.arange(len(photos))[:, None]
            # Padding lands, with no weight, in a last column, which is also that of the words that are no concept.
            by_concept = jnp.zeros((len(photos), len(words) + 1))
            by_concept = by_concept.at[passage, concepts].add(weights.reshape(concepts.shape))
            boost = _BOOST * by_concept[:, tables["concept_of_word"]]
        return jnp.tanh(self.first(photos)), Context(self.context(photos), boost), weights

    def decode(
        self, state: Array, context: Context, previous: Int[Array, "rows length"]
    ) -> tuple[Float[Array, "rows length vocabulary"], Array]:
        states = self.gru(state, dropout(self, self.embed(previous), self.config.dropout), constant=context.gates)
        return self.W_s(dropout(self, states, self.config.dropout)) + context.boost[:, None], states[:, -1]

    def __call__(self, batch: Batch, tables: PyTree) -> Float[Array, "batch photos length vocabulary"]:
        state, context, _ = self.encode(batch, tables)
        target = batch["target"].reshape(len(state), -1)
        previous = jnp.pad(jnp.maximum(target[:, :-1], END), ((0, 0), (1, 0)), constant_values=END)
        return self.decode(state, context, previous)[0].reshape(*batch["target"].shape, -1)
