"""Builds the commonsense graph from the training stories and, where the recipe asks, from ConceptNet."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from vst_jax.concepts.graph import ConceptGraph
from vst_jax.config import DataConfig

_MIN_ALBUMS = 2  # A pair from one album alone says more about that album than about the words.
_SMOOTHING = 10  # A tag counts this many more albums, so that a rare tag's few companions do not look certain.
_LINKS_PER_TAG = 12  # Each tag gets at most this many learned edges.
_ALBUMS_AT_A_TIME = 1000  # This bounds the memory that counting takes.


@dataclasses.dataclass(frozen=True)
class Observation:
    """A training story whose tags and passages are given as word ids."""

    album: str
    tags: Sequence[Sequence[int]]  # Each photo has a list of tags.
    words: Sequence[Sequence[int]]  # Each photo's passage has a list of words.


def learn_graph(
    stories: Sequence[Observation], story_counts: np.ndarray, conceptnet: np.ndarray, config: DataConfig
) -> ConceptGraph:
    """Builds the graph from ConceptNet's edges, from the stories' associations, or from both.

    Args:
        stories: The training stories.
        story_counts: The number of training passages that use each word.
        conceptnet: ConceptNet's edges, as pairs of word ids.
        config: The settings that choose the sources and filter the words.
    """
    size = len(story_counts)
    is_common = story_counts >= config.min_count  # This is the paper's first filter.
    strengths = sparse.csr_array((size, size), dtype=np.float32)
    linked = sparse.csr_array((size, size), dtype=bool)
    if config.conceptnet:
        linked += _undirected_edges(conceptnet, size)
        strengths += _edge_strengths(linked, stories, is_common)
    if config.associations:
        associations = _associations(stories, is_common)
        strengths += associations * _mark_strongest(associations, config.candidates)
        # Edges go to the words that are particular to a tag, not to those that every story uses.
        particular = associations / np.sqrt(story_counts + 1, dtype=np.float32)
        linked += _mark_strongest(particular, _LINKS_PER_TAG)
    return ConceptGraph.from_matrices(strengths, linked)


def _undirected_edges(pairs: Int[np.ndarray, "edges 2"], size: int) -> sparse.csr_array:
    rows, columns = np.concatenate([pairs, pairs[:, ::-1]]).T
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (size, size))


def _edge_strengths(
    edges: sparse.csr_array, stories: Sequence[Observation], is_common: Bool[np.ndarray, " words"]
) -> sparse.sparray:
    """Returns, for each edge, the smoothed share of its first word's albums in which a story uses both words.

    So an edge whose words share no training story gets no strength, which is the paper's second filter.
    """
    texts = [(story.album, [word for passage in story.words for word in passage]) for story in stories]
    together = _count_albums(((album, words, words) for album, words in texts), len(is_common))
    albums_of_word = together.diagonal()
    return edges * together * is_common / (albums_of_word[:, None] + _SMOOTHING)


def _associations(stories: Sequence[Observation], is_common: Bool[np.ndarray, " words"]) -> sparse.sparray:
    """Returns, for a tag and a word, the smoothed share of the tag's albums in which its photo's text has the word."""
    size = len(is_common)
    photos = [
        (story.album, tags, words) for story in stories for tags, words in zip(story.tags, story.words, strict=True)
    ]
    together = _count_albums(photos, size)
    album_tags = {(album, tag) for album, tags, _ in photos for tag in tags}
    tag_counts = collections.Counter(tag for _, tag in album_tags)
    albums_of_tag = np.array([tag_counts[word] for word in range(size)], np.float32)
    return (together >= _MIN_ALBUMS) * together * is_common / (albums_of_tag[:, None] + _SMOOTHING)


def _count_albums(meetings: Iterable[tuple[str, Sequence[int], Sequence[int]]], size: int) -> sparse.csr_array:
    """Counts the albums in which each pair of words meets.

    A meeting is an album and two lists of words. Each word of the first (a row) meets each of the second (a column).
    """
    by_album = collections.defaultdict(list)
    for album, row_words, column_words in meetings:
        by_album[album].append((row_words, column_words))
    albums = list(by_album.values())

    counts = sparse.csr_array((size, size), dtype=np.float32)
    for start in range(0, len(albums), _ALBUMS_AT_A_TIME):
        cells = np.concatenate([_distinct_cells(album, size) for album in albums[start : start + _ALBUMS_AT_A_TIME]])
        rows, columns = np.divmod(cells, size)
        counts += sparse.csr_array((np.ones(len(cells), np.float32), (rows, columns)), (size, size))
    return counts


def _distinct_cells(meetings: Iterable[tuple[Sequence[int], Sequence[int]]], size: int) -> Int[np.ndarray, " cells"]:
    """Returns each pair of words that meets in one album once, as `row * size + column`."""
    cells = [
        np.add.outer(np.array(row_words, np.int64) * size, np.array(column_words, np.int64)).ravel()
        for row_words, column_words in meetings
    ]
    return np.unique(np.concatenate(cells))


def _mark_strongest(values: sparse.sparray, count: int) -> sparse.csr_array:
    """Marks the positive values among each row's `count` largest."""
    cells = values.tocsr().tocoo()  # Going through CSR puts the cells in the order of their rows.
    order = np.lexsort((cells.col, -cells.data, cells.row))
    rank_in_row = np.arange(cells.nnz) - np.searchsorted(cells.row, cells.row)
    strongest = order[(rank_in_row < count) & (cells.data[order] > 0)]
    return sparse.csr_array((np.ones(len(strongest), bool), (cells.row[strongest], cells.col[strongest])), values.shape)
