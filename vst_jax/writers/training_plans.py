"""The plans that a writer learns from. A real plan is partly wrong, so these are too."""

import functools

import numpy as np
from jaxtyping import Int

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.concepts.tagger import best_of
from vst_jax.config import WriterConfig
from vst_jax.types.examples import Example
from vst_jax.types.options import Concepts

_SIMILAR = 10  # This many of a word's nearest words, by their embeddings, can replace it.
_CHUNK = 512  # Words are compared with all others this many at a time.


def _gold_ids(example: Example) -> Int[np.ndarray, "photos K"]:
    return np.where(example.gold, example.window.candidates, -1)


class TrainingPlans:
    """Makes a plan for an example, from its gold concepts and from any plan that the trained selector made for it."""

    def __init__(self, lexicon: Lexicon, config: WriterConfig) -> None:
        self._lexicon = lexicon
        self._config = config

    def gold_plan(self, example: Example) -> Concepts:
        """Returns the concepts that each photo's passage uses, with no noise."""
        return self._lexicon.decode_rows(_gold_ids(example))

    def longest_plan(self, example: Example) -> Concepts:
        """Returns each photo's gold concepts, or the selector's if those are more. A batch is padded to fit these."""
        gold = self.gold_plan(example)
        planned = self._lexicon.decode_rows(example.planned)
        return [max(pair, key=len) for pair in zip(gold, planned, strict=True)]

    def draw(self, example: Example, rng: np.random.Generator) -> Concepts:
        """Returns the gold concepts with the paper's noise or, at times, the selector's plan with some gold ones."""
        gold = _gold_ids(example)
        if not ((example.planned >= 0).any() and rng.random() < self._config.planned):
            return self._lexicon.decode_rows(self._with_noise(gold, rng))
        some_gold = np.where(rng.random(gold.shape) < self._config.gold_kept, gold, -1)
        joined = np.concatenate([some_gold, example.planned], axis=1)
        return self._lexicon.decode_rows(dict.fromkeys(row) for row in joined.tolist())

    def _with_noise(self, words: Int[np.ndarray, "photos K"], rng: np.random.Generator) -> list[list[int]]:
        """Shuffles each photo's words, replaces some by similar ones, and leaves the masked ones out."""
        photos, places = np.nonzero(words >= 0)
        order, chance, choice = rng.random((3, len(photos)))
        ids = words[photos, places]
        similar = self._similar[ids, (choice * self._similar.shape[1]).astype(int)]
        ids = np.where(chance > 1 - self._config.concept_replace, similar, ids)
        rows: list[list[int]] = [[] for _ in words]
        for index in order.argsort():
            if chance[index] >= self._config.concept_mask:
                rows[photos[index]].append(ids[index])
        return rows

    @functools.cached_property
    def _similar(self) -> Int[np.ndarray, "words similar"]:
        vectors = self._lexicon.embeddings
        chunks = (vectors[start : start + _CHUNK] @ vectors.T for start in range(0, len(vectors), _CHUNK))
        return np.concatenate([best_of(cosines, 1 + _SIMILAR)[:, 1:] for cosines in chunks])
