"""The RNN writer with multi-head pooling. With `writer.concepts` off it is INet."""

import functools
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from vst_jax.components.component import Losses, Randoms, token_losses
from vst_jax.config import WINDOW
from vst_jax.decoding.loop import Search, decode
from vst_jax.decoding.rules import Vocabulary
from vst_jax.models.rnn_writer import END, MultiHeadPooling, RnnWriter
from vst_jax.parallel.devices import Batch
from vst_jax.parallel.padding import bucket, padded
from vst_jax.types.trees import PyTree
from vst_jax.writers import Concepts
from vst_jax.writers._words import WordWriter

_CONCEPT_COUNTS = (12, 32, 128, 512)
_LENGTHS = (16, 24)


class RnnStoryWriter(WordWriter):
    def pool(self) -> nn.Module | None:
        return MultiHeadPooling(self.recipe.writer.heads, self.dtype) if self.recipe.writer.concepts else None

    def build(self) -> RnnWriter:
        return RnnWriter(self.recipe.writer, len(self.words), self.dtype, self.pool())

    def lengths(self, batch: Batch) -> dict[str, Sequence[int]]:
        words = [1 + max(len(text.split()) for text in story) for story in batch["sentences"]]
        return {"target_length": words, "concept_count": batch["gold"].sum(axis=-1).max(axis=-1)}

    @property
    def limits(self) -> dict[str, int]:
        return {"target_length": self.recipe.writer.max_tokens}

    def concept_ids(self, batch: Batch, concepts: list[Concepts]) -> np.ndarray:
        photos = [words for plan in concepts for words in plan + [[]] * (WINDOW - len(plan))]
        rows = [[self.lexicon.ids.get(word, -1) for word in words] for words in photos]
        count = bucket(batch.get("concept_count", max(map(len, rows))), _CONCEPT_COUNTS)
        return padded(rows, count).reshape(len(concepts), WINDOW, -1)

    def source(self, batch: Batch, concepts: list[Concepts]) -> Batch:
        mask, ids = batch["photo_mask"], self.concept_ids(batch, concepts)
        return {"features": batch["features"], "photo_mask": mask, "seen": mask, "concepts": ids}

    def target(self, batch: Batch) -> Batch:
        rows = [row for story in self.token_rows(batch) for row in story]
        limit = self.recipe.writer.max_tokens
        length = bucket(batch["target_length"], [*(length for length in _LENGTHS if length < limit), limit])
        return {"target": padded(rows, length).reshape(-1, WINDOW, length)}

    def inputs(self, batch: Batch, randoms: Randoms, progress: float | None) -> Batch:
        """Hide-and-tell (Jung et al. 2020): late in training some photos are blanked, and still written about."""
        inputs = super().inputs(batch, randoms, progress)
        hidden = sum(progress is not None and progress >= share for share in self.recipe.writer.blinding)
        ranks = np.array([random.permutation(WINDOW) for random in randoms])
        return inputs | {"seen": inputs["seen"] & (ranks >= hidden)}

    def loss(self, params: PyTree, constants: PyTree, inputs: Batch, rngs: dict[str, Array]) -> Losses:
        return token_losses(self.module.apply({"params": params}, inputs, constants, rngs=rngs), inputs["target"])

    def generate(self, weights: PyTree, source: Batch, keys: Array, vocabulary: Vocabulary, search: Search) -> Array:
        params, constants = weights
        apply = functools.partial(self.module.apply, {"params": params})
        encoded = apply(source, constants, method="encode")[:2]
        state, context = jax.tree.map(lambda x: x.repeat(search.width, axis=0), encoded)

        def step(state: Array, last: Array, _position: Array, _closed: Array) -> tuple[Array, Array]:
            logits, state = apply(state, context, last[:, None], method="decode")
            return logits[:, 0], state

        keys = jax.vmap(lambda key: jax.random.split(key, WINDOW))(keys).ravel()
        rules = self.rules(vocabulary, jnp.ones(len(keys), int), 1)
        tokens = decode(step, state, END, self.recipe.writer.max_tokens, rules, search, keys)
        return tokens.reshape(-1, WINDOW, *tokens.shape[1:]).swapaxes(1, 2)

    def passages(self, tokens: np.ndarray) -> list[str]:
        return list(map(self.spelled, tokens))


COMPONENT = RnnStoryWriter
