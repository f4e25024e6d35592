"""The Glocal writer. In a persona, frozen classifiers judge each sentence that it writes in training."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, override

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Float, Int

from vst_jax.backbones import pretrained
from vst_jax.components import BatchInfo, Losses, Rngs, token_losses
from vst_jax.config import WINDOW
from vst_jax.decoding.loop import Search
from vst_jax.errors import UserError
from vst_jax.nn.layers import product
from vst_jax.parallel.padding import bucket, padded
from vst_jax.personas.classifier import Classifier, cross_entropies
from vst_jax.personas.table import NO_PERSONAS, Personas
from vst_jax.types.drafts import Request
from vst_jax.types.examples import Example
from vst_jax.types.options import NO_PERSONA
from vst_jax.types.trees import Params, Weights
from vst_jax.types.windows import WindowBatch
from vst_jax.writers.base import Prefilled, TokenBudget
from vst_jax.writers.glocal.config import GlocalConfig
from vst_jax.writers.glocal.network import GlocalInputs, GlocalNetwork, GlocalPrompt, GlocalTarget, PersonaVectors
from vst_jax.writers.word_writer import WordWriter

_STORY_LENGTHS = (64, 80, 96, 128, 256, 512, 1024)  # A target is padded to one of these.


class Judges(struct.PyTreeNode):
    """The trained persona classifiers, and their embedding of each of the writer's words."""

    params: Params
    constants: Params
    word_vectors: Float[Array, "#classifiers vocabulary width"]


class GlocalConstants(struct.PyTreeNode):
    """What Glocal's loss needs beside its parameters. The classifiers are here, which is what freezes them."""

    vectors: PersonaVectors
    judges: Judges | None  # Decoding needs none, and a persona-blind model has none.


class GlocalContext(NamedTuple):
    """What stays the same while a story is written, with one row for each sample."""

    gates: Float[Array, "rows photos gates"]
    persona: Int[Array, " rows"]


def _variables(params: Params) -> Params:
    """Returns Flax's collections. Batch norm's statistics are stored among the parameters."""
    return {"params": params, "statistics": params["statistics"]}


class GlocalWriter(WordWriter[GlocalConfig, GlocalPrompt, GlocalTarget, GlocalConstants, GlocalContext]):
    """Writes a whole story with one LSTM, from the photos alone and in one of the persona paper's personas."""

    config_class = GlocalConfig

    @functools.cached_property
    def module(self) -> GlocalNetwork:
        """The writer's Flax module."""
        return GlocalNetwork(self.config, len(self.words), self.dtype)

    @property
    def _is_blind(self) -> bool:
        return self.config.persona == "none"

    @property
    def personas(self) -> Personas:
        """The model's personas. A blind model has none, and neither has any before training has chosen them."""
        parts = self.environment.parts
        return NO_PERSONAS if self._is_blind or "personas" not in parts else Personas.from_part(parts["personas"])

    @override
    def default_persona(self, seed: int) -> int:
        """Draws a persona by the seed, since a persona model has never written without one."""
        return NO_PERSONA if self._is_blind else self.personas.draw(seed)

    @override
    def training_persona(self, example: Example) -> int:
        personas = self.personas
        return personas.assigned(example.story_id) if personas.names else NO_PERSONA

    def _zero_vectors(self) -> PersonaVectors:
        """Returns zeros in the shapes of the personas' vectors, which do before those are chosen."""
        recipe = self.environment.recipe
        width = 1 if self._is_blind else pretrained.bert(recipe.data.bert).module.config.hidden_size
        if self.config.persona == "sepd" and self.config.embedding != width:
            raise UserError(f"--config.writer.embedding must be {width}, BERT's width, for SEPD to add P − S to a word")
        return PersonaVectors(jnp.zeros((recipe.classifier.count, width)), jnp.zeros(width))

    def _vectors(self) -> PersonaVectors:
        if self._is_blind:
            return self._zero_vectors()
        return PersonaVectors(self.personas.vectors, self.personas.story_vector)

    @override
    def prompt(self, requests: Sequence[Request], length: int) -> GlocalPrompt:
        windows = WindowBatch.stack([request.window for request in requests])
        personas = np.array([request.options.persona for request in requests], np.int32)
        return GlocalPrompt(windows.features, windows.photo_mask, personas)

    @override
    def decoding_weights(self, params: Params) -> Weights[GlocalConstants]:
        return Weights(params, GlocalConstants(self._vectors(), judges=None))

    @override
    def prefill(
        self, weights: Weights[GlocalConstants], prompt: GlocalPrompt, search: Search
    ) -> Prefilled[GlocalContext, Array]:
        network = self.module.bind(_variables(weights.params))
        gates = network.encode(prompt, weights.constants.vectors, is_real=jnp.ones(len(prompt.persona), bool))
        context = GlocalContext(gates.repeat(search.width, axis=0), jnp.repeat(prompt.persona, search.width))
        return Prefilled(context, network.first_states(len(context.gates)), jnp.sum(prompt.photo_mask, axis=1))

    @override
    def step(
        self,
        weights: Weights[GlocalConstants],
        context: GlocalContext,
        cache: Array,
        tokens: Array,
        position: Array,
        passage: Array,
    ) -> tuple[Array, Array]:
        network = self.module.bind(_variables(weights.params))
        words = network.words(tokens[:, None], context.persona, weights.constants.vectors)
        gates = context.gates[jnp.arange(len(tokens)), passage]
        logits, states = network.decode(cache, words, gates[:, None])
        return logits[:, 0], states

    @property
    @override
    def token_budget(self) -> TokenBudget:
        return TokenBudget(WINDOW * self.config.max_tokens, reserve=int(self.config.reserved * self.config.max_tokens))

    @override
    def target_length(self, example: Example) -> int:
        return sum(map(len, self.encode(example)))

    @property
    @override
    def max_target_length(self) -> int:
        return min(_STORY_LENGTHS[-1], WINDOW * self.config.max_tokens)

    @override
    def target(self, examples: Sequence[Example], batch: BatchInfo) -> GlocalTarget:
        stories = [self.encode(example) for example in examples]
        length = min(bucket(batch.lengths.target, _STORY_LENGTHS), self.max_target_length)
        sizes = np.array([[len(sentence) for sentence in story] for story in stories])
        offsets = np.arange(self.config.judged_words)
        places = (sizes.cumsum(axis=1) - sizes)[..., None] + offsets
        is_word = (offsets < sizes[..., None] - 1) & (places < length)
        return GlocalTarget(
            tokens=padded([[token for sentence in story for token in sentence] for story in stories], length),
            token_photo=padded([np.repeat(np.arange(WINDOW), row) for row in sizes], length),
            sentences=np.where(is_word, places, -1).astype(np.int32),
            is_real=batch.is_real,
        )

    @functools.cached_property
    def classifier(self) -> Classifier:
        """The personas' classifiers, without their parameters."""
        return Classifier(self.environment, self.environment.recipe.classifier.count)

    @functools.cached_property
    def constants(self) -> GlocalConstants:
        """The personas' vectors and classifiers. A classifier reads a word as the mean of its pieces."""
        if self._is_blind:
            return GlocalConstants(self._vectors(), None)
        weights = (self.environment.parts["classifier"].arrays, self.classifier.constants)
        rows = self.classifier.encode(["[UNK]" if word.startswith("<") else word for word in self.words])
        pieces = jnp.asarray(padded(rows, max(map(len, rows))))
        is_piece = pieces >= 0
        vectors = self.classifier.bind(*jax.tree.map(jnp.asarray, weights)).embed(pieces)
        word_vectors = (vectors * is_piece[..., None]).sum(axis=2) / is_piece.sum(axis=1).clip(1)[:, None]
        return GlocalConstants(self._vectors(), Judges(*weights, word_vectors.astype(self.dtype)))

    @override
    def init(self, key: Array, inputs: GlocalInputs) -> Params:
        variables = jax.jit(self.module.init)(key, inputs, self._zero_vectors())
        return variables["params"] | {"statistics": variables["statistics"]}

    def persona_losses(
        self, logits: Float[Array, "batch length vocabulary"], judges: Judges, inputs: GlocalInputs
    ) -> Float[Array, " batch"]:
        """Returns L_C, as a mean over the classifiers and the sentences.

        The classifier of the story's persona should say yes, and the others no. They read each word as the mean of
        their embeddings under the writer's distribution, so that the loss has a gradient.
        """
        stories = len(logits)
        places = jnp.asarray(inputs.target.sentences)
        is_word = places >= 0
        soft_words = product("btv,cvw->cbtw", jax.nn.softmax(logits), judges.word_vectors, self.dtype)
        sentences = soft_words[:, jnp.arange(stories)[:, None, None], places]
        sentences = sentences.reshape(len(sentences), stories * WINDOW, self.config.judged_words, -1)
        classifiers = self.classifier.bind(judges.params, judges.constants)
        verdicts = classifiers.classify(sentences, is_word.reshape(stories * WINDOW, -1))
        labels = jax.nn.one_hot(inputs.prompt.persona, verdicts.shape[1], dtype=int)[:, None]
        losses = cross_entropies(verdicts.reshape(stories, WINDOW, -1, 2), labels).mean(axis=-1)
        has_words = is_word[..., 0]
        return (losses * has_words).sum(axis=1) / has_words.sum(axis=1).clip(1)

    @override
    def loss(self, params: Params, constants: GlocalConstants, inputs: GlocalInputs, rngs: Rngs) -> Losses:
        """Returns α · L_g + (1 − α) / 5 · Σ L_C, in both of which a story counts by its number of words."""
        variables = _variables(params)
        logits, tracked = self.module.apply(variables, inputs, constants.vectors, rngs=rngs, mutable="statistics")
        story = token_losses(logits, inputs.target.tokens)
        totals = story.totals
        if constants.judges is not None:
            alpha = self.config.alpha
            totals = alpha * totals + (1 - alpha) * story.counts * self.persona_losses(logits, constants.judges, inputs)
        return Losses(totals, story.counts, dict(tracked))
