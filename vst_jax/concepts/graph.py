"""The commonsense graph: which words a photo's seed concepts bring in, and which words are linked."""

import dataclasses
import zlib
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from vst_jax.config import DataConfig

_CONTEXT = 0.1  # How much the other photos' seeds count when a photo's candidates are ranked.


@dataclasses.dataclass(frozen=True)
class ConceptGraph:
    """Word `w` brings in `neighbours[starts[w]:starts[w + 1]]`, each with a strength."""

    starts: Int[np.ndarray, " words+1"]
    neighbours: Int[np.ndarray, " entries"]
    strengths: Float[np.ndarray, " entries"]
    links: Int[np.ndarray, "edges 2"]  # The undirected edges that the GAT attends along.

    @classmethod
    def from_dense(cls, strengths: Float[np.ndarray, "words words"], linked: Bool[np.ndarray, "words words"]) -> Self:
        seeds, neighbours = np.nonzero(strengths)
        word_type = np.min_scalar_type(len(strengths))
        starts = np.searchsorted(seeds, np.arange(len(strengths) + 1)).astype(np.int32)
        links = np.argwhere(np.triu(linked | linked.T, 1)).astype(word_type)
        return cls(starts, neighbours.astype(word_type), strengths[seeds, neighbours].astype(np.float32), links)

    def adjacency(self) -> Bool[np.ndarray, "words words"]:
        """A word is linked to itself, which joins its nodes under adjacent photos."""
        linked = np.eye(len(self.starts) - 1, dtype=bool)
        linked[self.links[:, 0], self.links[:, 1]] = linked[self.links[:, 1], self.links[:, 0]] = True
        return linked

    def candidates(
        self, tags: Int[np.ndarray, "photos tags"], config: DataConfig
    ) -> tuple[Int[np.ndarray, "photos K"], Float[np.ndarray, "photos K"]]:
        """Each photo's K candidates, seeds first and padded with -1, and how strongly the seeds call for each."""
        own = np.zeros((len(tags), len(self.starts) - 1), np.float32)
        for photo, place in np.argwhere(tags >= 0):
            entries = slice(*self.starts[tags[photo, place] : tags[photo, place] + 2])
            own[photo, self.neighbours[entries]] += self.strengths[entries]
        ties = own + _CONTEXT * (own.sum(axis=0) - own)
        random = np.random.default_rng(zlib.crc32(tags[tags >= 0].astype(np.int32).tobytes()))
        words = np.full((len(tags), config.candidates), -1, np.int32)
        for photo, row in enumerate(tags):
            seeds = row[row >= 0]
            pool = np.setdiff1d(np.flatnonzero(own[photo]), seeds, assume_unique=True)
            pool = pool[np.argsort(-ties[photo, pool], kind="stable")] if config.ranked else random.permutation(pool)
            kept = np.concatenate([seeds, pool])[: config.candidates]
            words[photo, : len(kept)] = kept
        return words, np.where(words >= 0, np.take_along_axis(ties, words, axis=1), 0).astype(np.float32)
