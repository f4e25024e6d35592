"""The commonsense graph: which words a photo's seed concepts bring in, and which words are linked."""

import dataclasses
import zlib
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int, UInt8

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
    def from_matrices(cls, strengths: Any, linked: Any) -> Self:
        """From two sparse matrices, words × words."""
        strengths = strengths.tocsr().sorted_indices()
        strengths.eliminate_zeros()
        word_type = np.min_scalar_type(strengths.shape[0])
        links = np.unique(np.sort(np.stack(linked.nonzero(), axis=1)), axis=0).astype(word_type)
        entries = strengths.indices.astype(word_type), strengths.data.astype(np.float32)
        return cls(strengths.indptr.astype(np.int32), *entries, links[links[:, 0] != links[:, 1]])

    def adjacency(self) -> UInt8[np.ndarray, "words words/8"]:
        """A bit for each pair, lowest first. A word is linked to itself, to join its nodes under adjacent photos."""
        size = len(self.starts) - 1
        first, second = np.concatenate([self.links, self.links[:, ::-1], np.arange(size).repeat(2).reshape(-1, 2)]).T
        linked = np.zeros((size, -(-size // 8)), np.uint8)
        np.bitwise_or.at(linked, (first, second >> 3), (1 << (second & 7)).astype(np.uint8))
        return linked

    def _entries(self, seed: int) -> slice:
        return slice(self.starts[seed], self.starts[seed + 1])

    def origins(self, tags: Int[np.ndarray, " tags"], words: Int[np.ndarray, " K"]) -> list[tuple[int, int, float]]:
        """Each of a photo's candidates, the seed that calls for it most, and how strongly. A seed is its own."""
        seeds = tags[tags >= 0].tolist()
        calls = np.zeros((len(seeds), len(self.starts) - 1), np.float32)
        for row, seed in zip(calls, seeds, strict=True):
            row[self.neighbours[self._entries(seed)]] = self.strengths[self._entries(seed)]
        callers = [
            (word, seeds.index(word) if word in seeds else calls[:, word].argmax())
            for word in words[words >= 0].tolist()
        ]
        return [(word, seeds[caller], float(calls[caller, word])) for word, caller in callers]

    def candidates(
        self, tags: Int[np.ndarray, "photos tags"], config: DataConfig, excluded: Sequence[int] = ()
    ) -> tuple[Int[np.ndarray, "photos K"], Float[np.ndarray, "photos K"]]:
        """Each photo's K candidates, seeds first and padded with -1, and how strongly the seeds call for each."""
        own = np.zeros((len(tags), len(self.starts) - 1), np.float32)
        for photo, place in np.argwhere(tags >= 0):
            entries = self._entries(tags[photo, place])
            own[photo, self.neighbours[entries]] += self.strengths[entries]
        own[:, [word for word in excluded if word >= 0]] = 0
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
