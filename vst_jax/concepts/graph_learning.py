"""Builds the commonsense graph from the training stories and, where the recipe asks, from ConceptNet."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from vst_jax.concepts.graph import ConceptGraph
from vst_jax.config import DataConfig

_MIN_ALBUMS = 2  # A pair from one album alone says more about that album than about the words.
_SMOOTHING = 10  # Albums added to a seed's count, so that a rare seed's few companions do not look certain.
_LINKS = 12  # Learned edges a seed.
_ALBUMS = 1000  # Counted at a time.


@dataclasses.dataclass(frozen=True)
class Observation:
    """One training story, as word ids."""

    album: str
    tags: Sequence[Sequence[int]]  # For each photo.
    words: Sequence[Sequence[int]]  # For each photo's passage.


def _album_counts(pairs: Iterable[tuple[str, Sequence[int], Sequence[int]]], size: int) -> sparse.csr_array:
    """In how many albums each word of a first list meets each word of its second."""
    by_album = collections.defaultdict(list)
    for album, firsts, seconds in pairs:
        by_album[album].append((firsts, seconds))

    def cells(lists: list[tuple[Sequence[int], Sequence[int]]]) -> np.ndarray:
        parts = [
            np.add.outer(np.array(one, np.int64) * size, np.array(other, np.int64)).ravel() for one, other in lists
        ]
        return np.unique(np.concatenate(parts))

    counts, albums = sparse.csr_array((size, size), dtype=np.float32), list(by_album.values())
    for start in range(0, len(albums), _ALBUMS):
        met = np.concatenate(list(map(cells, albums[start : start + _ALBUMS])))
        counts += sparse.csr_array((np.ones(len(met), np.float32), np.divmod(met, size)), (size, size))
    return counts


def _strongest(values: sparse.sparray, count: int) -> sparse.csr_array:
    """Marks the positive values among each row's `count` largest."""
    cells = values.tocsr().tocoo()
    order = np.lexsort((cells.col, -cells.data, cells.row))
    kept = order[(np.arange(cells.nnz) - np.searchsorted(cells.row, cells.row) < count) & (cells.data[order] > 0)]
    return sparse.csr_array((np.ones(len(kept), bool), (cells.row[kept], cells.col[kept])), values.shape)


def learn_graph(
    stories: Sequence[Observation], story_counts: np.ndarray, conceptnet: np.ndarray, config: DataConfig
) -> ConceptGraph:
    """`conceptnet` holds pairs of word ids; `story_counts` how many training passages use each word."""
    size = len(story_counts)
    common = story_counts >= config.min_count  # The paper's first filter.
    strengths, linked = sparse.csr_array((size, size), dtype=np.float32), sparse.csr_array((size, size), dtype=bool)
    if config.conceptnet:
        ends = np.concatenate([conceptnet, conceptnet[:, ::-1]]).T
        linked += sparse.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), (size, size))
        texts = [(story.album, [word for passage in story.words for word in passage]) for story in stories]
        together = _album_counts(((album, words, words) for album, words in texts), size)
        # The second filter: an edge whose words share no training story gets no strength.
        strengths += linked * together * common / (together.diagonal()[:, None] + _SMOOTHING)
    if config.associations:
        photos = [(story.album, *photo) for story in stories for photo in zip(story.tags, story.words, strict=True)]
        together = _album_counts(photos, size)
        tagged = collections.Counter(tag for _, tag in {(album, tag) for album, tags, _ in photos for tag in tags})
        seen = np.array([tagged[word] for word in range(size)], np.float32)
        likely = (together >= _MIN_ALBUMS) * together * common / (seen[:, None] + _SMOOTHING)
        strengths += likely * _strongest(likely, config.candidates)
        # Edges go to the words that are particular to a seed, not to those that every story uses.
        linked += _strongest(likely / np.sqrt(story_counts + 1, dtype=np.float32), _LINKS)
    return ConceptGraph.from_matrices(strengths, linked)
