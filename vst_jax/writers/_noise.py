"""The paper's noise on a writer's concepts: some are masked, and some replaced by similar words."""

import numpy as np

from vst_jax.arrays import Int
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.concepts.tagger import best_of
from vst_jax.config import WriterConfig

_SIMILAR = 10  # The nearest words, by their embeddings, that can replace a word.
_CHUNK = 512


class ConceptNoise:
    def __init__(self, lexicon: Lexicon, config: WriterConfig) -> None:
        self._config, vectors = config, lexicon.embeddings
        chunks = (vectors[start : start + _CHUNK] @ vectors.T for start in range(0, len(vectors), _CHUNK))
        self._similar = np.concatenate([best_of(cosines, 1 + _SIMILAR)[:, 1:] for cosines in chunks])

    def __call__(self, words: Int[np.ndarray, "photos places"], random: np.random.Generator) -> list[list[int]]:
        """Each photo's words in a random order; -1 is no word. A masked one is left out, as by a selector."""
        photos, places = np.nonzero(words >= 0)
        order, chance, choice = random.random((3, len(photos)))
        ids = words[photos, places]
        similar = self._similar[ids, (choice * self._similar.shape[1]).astype(int)]
        ids = np.where(chance > 1 - self._config.concept_replace, similar, ids)
        rows: list[list[int]] = [[] for _ in words]
        for index in order.argsort():
            if chance[index] >= self._config.concept_mask:
                rows[photos[index]].append(ids[index])
        return rows
