"""Glocal and its persona variants: one LSTM writes the whole story, and frozen classifiers judge each sentence."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from vst_jax.backbones import pretrained
from vst_jax.components.component import Losses, token_losses
from vst_jax.config import WINDOW
from vst_jax.decoding.loop import Search, decode
from vst_jax.decoding.rules import Vocabulary
from vst_jax.errors import UserError
from vst_jax.models.glocal import LAYERS, Glocal
from vst_jax.models.rnn_writer import END
from vst_jax.nn.layers import product
from vst_jax.parallel.devices import Batch
from vst_jax.parallel.padding import bucket, padded
from vst_jax.personas.classifier import Classifier, cross_entropies
from vst_jax.personas.table import NO_PERSONAS, Personas
from vst_jax.types.trees import PyTree
from vst_jax.writers import Concepts
from vst_jax.writers._words import WordWriter

_LENGTHS = (64, 80, 96, 128, 256, 512, 1024)
_JUDGED = 24  # The words of a sentence that the classifiers read.


class GlocalWriter(WordWriter):
    @property
    def _blind(self) -> bool:
        return self.recipe.writer.persona == "none"

    @property
    def personas(self) -> Personas:
        """The table is empty for a blind model, and until training has chosen the personas."""
        chosen = not self._blind and "personas" in self.others
        return Personas.from_part(self.others["personas"]) if chosen else NO_PERSONAS

    def usual_persona(self, seed: int) -> int:
        """It has never written without one."""
        return -1 if self._blind else int(self.personas.drawn([seed])[0])

    @functools.cached_property
    def classifier(self) -> Classifier:
        return Classifier(self.recipe, self.lexicon, self.dtype, self.recipe.classifier.count)

    def build(self) -> Glocal:
        return Glocal(self.recipe.writer, len(self.words), self.dtype)

    def _tables(self, learned: bool = True) -> PyTree:
        """Zeros of the right shapes will do before the personas are chosen, and for a model that has none."""
        if learned and not self._blind:
            return {"vectors": self.personas.vectors, "story_vector": self.personas.story_vector}
        width = 1 if self._blind else pretrained.bert(self.recipe.data.bert).module.config.hidden_size
        if self.recipe.writer.persona == "sepd" and self.recipe.writer.embedding != width:
            raise UserError(f"--config.writer.embedding must be {width}, BERT's width, for SEPD to add P − S to a word")
        return {"vectors": jnp.zeros((self.recipe.classifier.count, width)), "story_vector": jnp.zeros(width)}

    @functools.cached_property
    def constants(self) -> PyTree:
        """The classifiers are among them, which is what freezes them. They read a word as the mean of its pieces."""
        if self._blind:
            return self._tables()
        judges = self.others["classifier"].arrays, self.classifier.constants
        rows = self.classifier.pieces(["[UNK]" if word.startswith("<") else word for word in self.words])
        pieces = padded(rows, max(map(len, rows)))
        vectors = self.classifier.apply(*jax.tree.map(jnp.asarray, judges), pieces, method="embed")
        words = (vectors * (pieces >= 0)[..., None]).sum(axis=2) / (pieces >= 0).sum(axis=1).clip(1)[:, None]
        return self._tables() | {"classifiers": judges, "word_vectors": words.astype(self.dtype)}

    def init(self, key: Array, inputs: Batch) -> PyTree:
        variables = jax.jit(self.module.init)(key, inputs, self._tables(learned=False))
        return variables["params"] | {"statistics": variables["statistics"]}

    def _story_length(self, needed: int) -> int:
        return min(bucket(needed, _LENGTHS), WINDOW * self.recipe.writer.max_tokens)

    def lengths(self, batch: Batch) -> dict[str, Sequence[int]]:
        return {"target_length": [sum(map(len, story)) for story in self.token_rows(batch)]}

    @property
    def limits(self) -> dict[str, int]:
        return {"target_length": self._story_length(_LENGTHS[-1])}

    def source(self, batch: Batch, concepts: list[Concepts]) -> Batch:
        if "persona" not in batch:
            ids = batch["story_id"]
            rows = self.personas.assigned(ids) if self.personas.names else np.zeros(len(ids), np.int32)
            batch = batch | {"persona": rows}
        return {name: batch[name] for name in ("features", "photo_mask", "persona")}

    def target(self, batch: Batch) -> Batch:
        """`sentences` says where each sentence's words lie in the story."""
        stories, length = self.token_rows(batch), self._story_length(batch["target_length"])
        sizes = np.array([list(map(len, story)) for story in stories])
        places = (sizes.cumsum(axis=1) - sizes)[..., None] + np.arange(_JUDGED)
        inside = (np.arange(_JUDGED) < sizes[..., None] - 1) & (places < length)
        return {
            "target": padded([[token for row in story for token in row] for story in stories], length),
            "target_photo": padded([np.repeat(np.arange(WINDOW), own) for own in sizes], length),
            "sentences": np.where(inside, places, -1).astype(np.int32),
        }

    def _variables(self, params: PyTree) -> PyTree:
        return {"params": params, "statistics": params["statistics"]}

    def persona_losses(self, logits: Array, constants: PyTree, inputs: Batch) -> Float[Array, " batch"]:
        """L_C, as a mean over the classifiers and the sentences: the story's persona should say yes, the others no."""
        soft = product("btv,cvw->cbtw", jax.nn.softmax(logits), constants["word_vectors"], self.dtype)
        places, stories = inputs["sentences"], len(logits)
        x, mask = soft[:, jnp.arange(stories)[:, None, None], places], places >= 0
        x = x.reshape(len(x), stories * WINDOW, _JUDGED, -1)
        verdicts = self.classifier.apply(*constants["classifiers"], x, mask.reshape(-1, _JUDGED), method="classify")
        wanted = jax.nn.one_hot(inputs["persona"], verdicts.shape[1], dtype=int)[:, None]
        losses, there = cross_entropies(verdicts.reshape(stories, WINDOW, -1, 2), wanted).mean(axis=-1), mask[..., 0]
        return (losses * there).sum(axis=1) / there.sum(axis=1).clip(1)

    def training_loss(
        self, params: PyTree, constants: PyTree, inputs: Batch, rngs: dict[str, Array]
    ) -> tuple[Losses, PyTree]:
        """α · L_g + (1 − α) / 5 · Σ L_C. A story counts in both by its number of words."""
        logits, tracked = self.module.apply(self._variables(params), inputs, constants, rngs=rngs, mutable="statistics")
        totals, counts = token_losses(logits, inputs["target"])
        if not self._blind:
            alpha = self.recipe.writer.alpha
            totals = alpha * totals + (1 - alpha) * counts * self.persona_losses(logits, constants, inputs)
        return (totals, counts), tracked

    def loss(self, params: PyTree, constants: PyTree, inputs: Batch, rngs: dict[str, Array]) -> Losses:
        return self.training_loss(params, constants, inputs, rngs)[0]

    def decoding_weights(self, params: PyTree) -> PyTree:
        return params, self._tables()

    def generate(self, weights: PyTree, source: Batch, keys: Array, vocabulary: Vocabulary, search: Search) -> Array:
        apply, config = functools.partial(self.module.apply, self._variables(weights[0])), self.recipe.writer
        gates = apply(source, weights[1], method="encode").repeat(search.width, axis=0)
        persona = source["persona"].repeat(search.width)

        def step(states: Array, last: Array, _position: Array, closed: Array) -> tuple[Array, Array]:
            words, own = apply(last[:, None], persona, weights[1], method="words"), gates[jnp.arange(len(last)), closed]
            logits, states = apply(states, words, own[:, None], method="decode")
            return logits[:, 0], states

        rules = self.rules(vocabulary, source["photo_mask"].sum(axis=1), config.max_tokens // 2)
        states = jnp.zeros((len(gates), LAYERS, 2, config.width))
        return decode(step, states, END, WINDOW * config.max_tokens, rules, search, keys)

    def passages(self, tokens: np.ndarray) -> list[str]:
        return list(map(self.spelled, np.split(tokens, np.flatnonzero(tokens == END))[:-1]))


COMPONENT = GlocalWriter
