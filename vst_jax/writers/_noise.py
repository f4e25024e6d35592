"""The paper's noise on a writer's concepts: some are masked, and some replaced by similar words."""

import numpy as np
from jaxtyping import Int

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import WriterConfig

_SIMILAR = 10  # The nearest words, by their embeddings, that can replace a word.
_CHUNK = 512


class ConceptNoise:
    def __init__(self, lexicon: Lexicon, config: WriterConfig) -> None:
        self._config, vectors = config, lexicon.embeddings
        chunks = (vectors[start : start + _CHUNK] @ vectors.T for start in range(0, len(vectors), _CHUNK))
        self._similar = np.concatenate([np.argsort(-cosines, axis=1)[:, 1 : 1 + _SIMILAR].copy() for cosines in chunks])

    def __call__(self, words: Int[np.ndarray, " concepts"], random: np.random.Generator) -> np.ndarray:
        """A masked word is left out, as a selector would leave it out. The order is random."""
        words, chance = random.permutation(words), random.random(len(words))
        similar = self._similar[words, random.integers(self._similar.shape[1], size=len(words))]
        return np.where(chance > 1 - self._config.concept_replace, similar, words)[chance >= self._config.concept_mask]
