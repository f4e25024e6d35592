"""The commonsense graph: which words a photo's tags bring in, and which words are linked."""

import dataclasses
import math
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from jaxtyping import Float, Int, Integer, UInt8

from vst_jax.config import DataConfig
from vst_jax.types.windows import Window

if TYPE_CHECKING:
    from scipy import sparse


@dataclasses.dataclass(frozen=True)
class ConceptGraph:
    """A sparse graph in which word `w` brings in `neighbours[starts[w]:starts[w + 1]]`, each with a strength."""

    starts: Integer[np.ndarray, " words_and_one"]
    neighbours: Integer[np.ndarray, " entries"]
    strengths: Float[np.ndarray, " entries"]
    links: Integer[np.ndarray, "edges 2"]  # The undirected edges that the GAT attends along.

    @classmethod
    def from_matrices(cls, strengths: "sparse.sparray", linked: "sparse.sparray") -> Self:
        """Builds the graph from two sparse matrices, each of words × words."""
        rows = strengths.tocsr().sorted_indices()
        rows.eliminate_zeros()
        word_type = np.min_scalar_type(rows.shape[0])
        links = np.unique(np.sort(np.stack(linked.nonzero(), axis=1)), axis=0).astype(word_type)
        return cls(
            starts=rows.indptr.astype(np.int32),
            neighbours=rows.indices.astype(word_type),
            strengths=rows.data.astype(np.float32),
            links=links[links[:, 0] != links[:, 1]],
        )

    @property
    def word_count(self) -> int:
        """The number of words in the graph."""
        return len(self.starts) - 1

    def adjacency(self) -> UInt8[np.ndarray, "words bytes"]:
        """Returns a bit for each pair of words, lowest first, that says whether they are linked.

        A word is linked to itself, which joins its nodes under adjacent photos.
        """
        loops = np.arange(self.word_count).repeat(2).reshape(-1, 2)
        first, second = np.concatenate([self.links, self.links[:, ::-1], loops]).T
        linked = np.zeros((self.word_count, math.ceil(self.word_count / 8)), np.uint8)
        np.bitwise_or.at(linked, (first, second >> 3), (1 << (second & 7)).astype(np.uint8))
        return linked

    def _entries(self, tag: int) -> slice:
        return slice(self.starts[tag], self.starts[tag + 1])

    def origins(self, tags: Int[np.ndarray, " tags"], words: Int[np.ndarray, " K"]) -> list[tuple[int, int, float]]:
        """Returns each of a photo's candidates with the tag that calls for it most, and how strongly.

        A tag is its own origin.
        """
        tag_ids = tags[tags >= 0].tolist()
        calls = np.zeros((len(tag_ids), self.word_count), np.float32)
        for row, tag in zip(calls, tag_ids, strict=True):
            row[self.neighbours[self._entries(tag)]] = self.strengths[self._entries(tag)]
        origins = []
        for word in words[words >= 0].tolist():
            caller = tag_ids.index(word) if word in tag_ids else calls[:, word].argmax()
            origins.append((word, tag_ids[caller], float(calls[caller, word])))
        return origins

    def window(
        self,
        features: Float[np.ndarray, "photos features"],
        roles: Sequence[int],
        tags: Int[np.ndarray, "photos tags"],
        config: DataConfig,
        excluded: Sequence[int] = (),
    ) -> Window:
        """Builds the window of some tagged photos, by expanding each photo's tags into its K candidates.

        No word in `excluded` is brought in, and an id of -1 there is ignored.
        """
        calls = np.zeros((len(tags), self.word_count), np.float32)
        for photo, place in np.argwhere(tags >= 0):
            entries = self._entries(tags[photo, place])
            calls[photo, self.neighbours[entries]] += self.strengths[entries]
        calls[:, [word for word in excluded if word >= 0]] = 0
        ties = calls + config.context_weight * (calls.sum(axis=0) - calls)

        rng = np.random.default_rng(zlib.crc32(tags[tags >= 0].astype(np.int32).tobytes()))
        candidates = np.full((len(tags), config.candidates), -1, np.int32)
        for photo, row in enumerate(tags):
            tag_ids = row[row >= 0]
            pool = np.setdiff1d(np.flatnonzero(calls[photo]), tag_ids, assume_unique=True)
            pool = pool[np.argsort(-ties[photo, pool], kind="stable")] if config.ranked else rng.permutation(pool)
            words = np.concatenate([tag_ids, pool])[: config.candidates]
            candidates[photo, : len(words)] = words
        candidate_ties = np.where(candidates >= 0, np.take_along_axis(ties, candidates, axis=1), 0)
        return Window(features, np.array(roles, np.int32), tags, candidates, candidate_ties.astype(np.float32))
