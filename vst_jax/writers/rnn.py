"""The RNN writer of Chen et al. (2021): one GRU writes each photo's passage apart from the others (Eq. 7 and 8).

Without concepts it is INet (Jung et al. 2020), and `ks.py` builds on it.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, override

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int
from pydantic import PositiveInt

from vst_jax.components import BatchInfo, Losses, Rngs, token_losses
from vst_jax.config import WINDOW, Recipe
from vst_jax.config.settings import EvenWidth, Share
from vst_jax.decoding.loop import Search
from vst_jax.decoding.rules import Vocabulary
from vst_jax.nn.gru import Gru
from vst_jax.nn.layers import MASKED, Linear, dropout, standardised
from vst_jax.nn.sequence_encoder import SequenceEncoder
from vst_jax.parallel.padding import bucket, padded
from vst_jax.types.drafts import Passages, Request
from vst_jax.types.examples import Example
from vst_jax.types.trees import AnyArray, Params, Weights
from vst_jax.types.windows import WindowBatch, stack_photos
from vst_jax.writers.base import DecodingInputs, Prefilled, TokenBudget, WriterInputs
from vst_jax.writers.word_writer import WordWriter, WordWriterConfig, shifted_right

# Inputs are padded to one of these sizes, so that few programs are compiled.
_CONCEPT_COUNTS = (12, 32, 128, 512)
_SENTENCE_LENGTHS = (16, 24)


@dataclasses.dataclass(kw_only=True)
class GruWriterConfig(WordWriterConfig):
    """The settings that the RNN writer and KS share."""

    width: EvenWidth = 512
    # INet's "hide and tell": from each of these shares of the run, one more photo of a story is blanked in training.
    blinding: tuple[Share, ...] = (0.5, 0.8)


@dataclasses.dataclass(kw_only=True)
class RnnConfig(GruWriterConfig):
    """The settings of the RNN writer."""

    kind: str = "rnn"
    concepts: bool = True  # Whether it reads the plan. INet does not.
    heads: PositiveInt = 4  # The number of heads that pool the planned concepts.

    @override
    def rules(self, recipe: Recipe) -> dict[str, bool]:
        return super().rules(recipe) | {"width must be a multiple of its heads": self.width % self.heads == 0}


class RnnPrompt(struct.PyTreeNode):
    """The photos of a batch, with the concepts that each is to be written from."""

    features: Float[AnyArray, "batch photos features"]
    photo_mask: Bool[AnyArray, "batch photos"]
    is_visible: Bool[AnyArray, "batch photos"]  # Blinding hides some of the photos that are there.
    concepts: Int[AnyArray, "batch photos concepts"]


RnnInputs = WriterInputs[RnnPrompt, Int[AnyArray, "batch photos length"]]


class RnnContext(NamedTuple):
    """What stays the same while a passage is written."""

    gates: Float[Array, "passages gates"]  # The projection of [I; v] onto the GRU's gates.
    logit_bias: Float[Array, "passages #vocabulary"]


class RnnEncoding(NamedTuple):
    """What the network makes of its prompt."""

    state: Float[Array, "passages width"]  # The GRU's first state for each passage.
    context: RnnContext
    attention: Float[Array, "batch photos concepts"]  # The weight that each concept got.


class MultiHeadPooling(nn.Module):
    """Pools each photo's planned concepts (Liu and Lapata 2019)."""

    heads: int
    dtype: str

    @nn.compact
    def __call__(
        self,
        photos: Float[Array, "batch photos width"],
        concepts: Float[Array, "batch photos concepts width"],
        is_real: Bool[Array, "batch photos concepts"],
    ) -> tuple[Float[Array, "batch photos width"], Float[Array, "batch photos concepts"]]:
        """Returns each photo's pooled concepts, and each concept's mean weight over the heads."""
        scores = Linear(self.heads, self.dtype, name="score")(concepts)
        weights = jax.nn.softmax(jnp.where(is_real[..., None], scores, MASKED), axis=2) * is_real[..., None]
        values = Linear(photos.shape[-1], self.dtype, name="value")(concepts).reshape(*weights.shape, -1)
        return (weights[..., None] * values).sum(axis=2).reshape(photos.shape), weights.mean(axis=-1)


class RnnNetwork(nn.Module):
    """Encodes the photos in their order, pools each one's concepts, and decodes its passage with a GRU."""

    config: GruWriterConfig
    vocabulary: int
    dtype: str
    pool: nn.Module | None  # INet has none, since it reads no concepts.

    def setup(self) -> None:
        """Creates the encoder, the GRU, and the projections between them."""
        width = self.config.width
        self.encoder = SequenceEncoder(width, self.dtype, self.config.dropout)
        self.gru = Gru(width, self.dtype)
        self.concept = Linear(width, self.dtype)
        self.first = Linear(width, self.dtype)
        self.context = Linear(3 * width, self.dtype)
        self.W_s = Linear(self.vocabulary, self.dtype)
        self.embed = nn.Embed(self.vocabulary, width, embedding_init=nn.initializers.normal(0.5))

    def encode(self, prompt: RnnPrompt, embeddings: Float[Array, "words embedding"]) -> RnnEncoding:
        """Reads a prompt, given the embeddings of the lexicon's concepts."""
        features = standardised(jnp.asarray(prompt.features)) * prompt.is_visible[..., None]
        photos = self.encoder(features, jnp.asarray(prompt.photo_mask))
        attention = jnp.zeros(prompt.concepts.shape)
        if self.pool is not None:
            concepts = self.concept(standardised(embeddings))[prompt.concepts]
            pooled, attention = self.pool(photos, concepts, prompt.concepts >= 0)
            photos = jnp.concatenate([photos, dropout(self, pooled, self.config.dropout)], axis=-1)
        passages = photos.reshape(-1, photos.shape[-1])
        context = RnnContext(self.context(passages), logit_bias=jnp.zeros((len(passages), 1)))
        return RnnEncoding(jnp.tanh(self.first(passages)), context, attention)

    def decode(
        self, state: Float[Array, "rows width"], context: RnnContext, previous: Int[Array, "rows length"]
    ) -> tuple[Float[Array, "rows length vocabulary"], Float[Array, "rows width"]]:
        """Returns the logits after each previous token, and the GRU's last state."""
        words = dropout(self, self.embed(previous), self.config.dropout)
        states = self.gru(state, words, constant=context.gates)
        logits = self.W_s(dropout(self, states, self.config.dropout)) + context.logit_bias[:, None]
        return logits, states[:, -1]

    def __call__(
        self, inputs: RnnInputs, embeddings: Float[Array, "words embedding"]
    ) -> Float[Array, "batch photos length vocabulary"]:
        """Returns the logits of each target token."""
        state, context, _ = self.encode(inputs.prompt, embeddings)
        logits, _ = self.decode(state, context, shifted_right(inputs.target.reshape(len(state), -1)))
        return logits.reshape(*inputs.target.shape, -1)


class GruWriter[Config: GruWriterConfig](WordWriter[Config, RnnPrompt, AnyArray, Array, RnnContext]):
    """What the RNN writer and KS share, which is all but their network and the concepts that it reads."""

    @functools.cached_property
    def module(self) -> RnnNetwork:
        """The writer's Flax module."""
        raise NotImplementedError

    def concept_ids(self, request: Request, length: int) -> Int[np.ndarray, "photos concepts"]:
        """Returns the ids of the concepts that each photo is written from, padded with -1."""
        raise NotImplementedError

    @functools.cached_property
    def constants(self) -> Float[Array, "words embedding"]:
        """The embeddings of the lexicon's concepts, on the device."""
        return jnp.asarray(self.lexicon.embeddings)

    @override
    def prompt(self, requests: Sequence[Request], length: int) -> RnnPrompt:
        windows = WindowBatch.stack([request.window for request in requests])
        concepts = stack_photos([self.concept_ids(request, length) for request in requests])
        return RnnPrompt(windows.features, windows.photo_mask, windows.photo_mask, concepts)

    @override
    def detokenise(self, tokens: Int[np.ndarray, "photos length"]) -> Passages:
        return [self.decode(row) for row in tokens]

    @override
    def prefill(self, weights: Weights[Array], prompt: RnnPrompt, search: Search) -> Prefilled[RnnContext, Array]:
        params, embeddings = weights
        state, context, _ = self.module.bind({"params": params}).encode(prompt, embeddings)
        one_each = jnp.ones(len(state), int)
        state, context = jax.tree.map(lambda x: x.repeat(search.width, axis=0), (state, context))
        return Prefilled(context, state, one_each)

    @override
    def step(
        self, weights: Weights[Array], context: RnnContext, cache: Array, tokens: Array, position: Array, passage: Array
    ) -> tuple[Array, Array]:
        params, _ = weights
        logits, state = self.module.bind({"params": params}).decode(cache, context, tokens[:, None])
        return logits[:, 0], state

    @property
    @override
    def token_budget(self) -> TokenBudget:
        return TokenBudget(self.config.max_tokens, reserve=1)

    @override
    def generate(
        self,
        weights: Weights[Array],
        inputs: DecodingInputs[RnnPrompt],
        keys: Array,
        vocabulary: Vocabulary,
        search: Search,
    ) -> Int[Array, "batch samples photos length"]:
        """Writes each photo's passage as a story of its own, and then puts a window's five together."""
        passage_keys = jax.vmap(lambda key: jax.random.split(key, WINDOW))(keys).ravel()
        processors = jax.tree.map(lambda rows: rows.repeat(WINDOW, axis=0), inputs.processors)
        tokens = super().generate(weights, inputs.replace(processors=processors), passage_keys, vocabulary, search)
        return tokens.reshape(-1, WINDOW, *tokens.shape[1:]).swapaxes(1, 2)

    @override
    def target_length(self, example: Example) -> int:
        return max(map(len, self.encode(example)))

    @property
    @override
    def max_target_length(self) -> int:
        return self.config.max_tokens

    @override
    def target(self, examples: Sequence[Example], batch: BatchInfo) -> Int[np.ndarray, "batch photos length"]:
        limit = self.config.max_tokens
        length = bucket(batch.lengths.target, [*(size for size in _SENTENCE_LENGTHS if size < limit), limit])
        return np.stack([padded(self.encode(example), length) for example in examples])

    @override
    def inputs(self, examples: Sequence[Example], batch: BatchInfo) -> RnnInputs:
        """Also blanks some photos late in training, which must still be written about."""
        inputs = super().inputs(examples, batch)
        hidden = 0 if batch.progress is None else sum(batch.progress >= share for share in self.config.blinding)
        ranks = np.array([rng.permutation(WINDOW) for rng in batch.rngs])
        return inputs.replace(prompt=inputs.prompt.replace(is_visible=inputs.prompt.is_visible & (ranks >= hidden)))

    @override
    def init(self, key: Array, inputs: RnnInputs) -> Params:
        return jax.jit(self.module.init)(key, inputs, self.constants)["params"]

    @override
    def loss(self, params: Params, constants: Array, inputs: RnnInputs, rngs: Rngs) -> Losses:
        return token_losses(self.module.bind({"params": params}, rngs=rngs)(inputs, constants), inputs.target)


class RnnWriter(GruWriter[RnnConfig]):
    """Writes each passage from its photo and from a pooling of its planned concepts."""

    config_class = RnnConfig

    @functools.cached_property
    def module(self) -> RnnNetwork:
        """The writer's Flax module."""
        pool = MultiHeadPooling(self.config.heads, self.dtype) if self.config.concepts else None
        return RnnNetwork(self.config, len(self.words), self.dtype, pool)

    @override
    def prompt_length(self, request: Request) -> int:
        return max(map(len, request.concepts))

    @override
    def concept_ids(self, request: Request, length: int) -> Int[np.ndarray, "photos concepts"]:
        rows = [[self.lexicon.ids.get(word, -1) for word in words] for words in request.concepts]
        return padded(rows, bucket(length, _CONCEPT_COUNTS))
