"""Builds the commonsense graph from the training stories and, where the recipe asks, from ConceptNet."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from vst_jax.concepts.graph import ConceptGraph
from vst_jax.config import DataConfig

_MIN_ALBUMS = 2  # A pair from one album alone says more about that album than about the words.
_SMOOTHING = 10  # Albums added to a seed's count, so that a rare seed's few companions do not look certain.
_LINKS = 12  # Learned edges a seed.


@dataclasses.dataclass(frozen=True)
class Observation:
    """One training story, as word ids."""

    album: str
    tags: Sequence[Sequence[int]]  # For each photo.
    words: Sequence[Sequence[int]]  # For each photo's passage.


def _album_counts(pairs: Iterable[tuple[str, Sequence[int], Sequence[int]]], size: int) -> np.ndarray:
    """In how many albums each word of a first list meets each word of its second."""
    cells = collections.defaultdict(list)
    for album, firsts, seconds in pairs:
        cells[album].append(np.add.outer(np.array(firsts, np.int64) * size, np.array(seconds, np.int64)).ravel())
    counts = np.zeros(size * size, np.float32)
    for parts in cells.values():
        counts[np.concatenate(parts)] += 1  # A repeated index adds once.
    return counts.reshape(size, size)


def _strongest(values: np.ndarray, count: int) -> np.ndarray:
    """Marks the positive values among each row's `count` largest."""
    marked = np.zeros(values.shape, bool)
    np.put_along_axis(marked, np.argpartition(-values, min(count, len(values)) - 1, axis=1)[:, :count], True, axis=1)
    return marked & (values > 0)


def learn_graph(
    stories: Sequence[Observation], story_counts: np.ndarray, conceptnet: np.ndarray, config: DataConfig
) -> ConceptGraph:
    """`conceptnet` holds pairs of word ids; `story_counts` how many training passages use each word."""
    size = len(story_counts)
    common = story_counts >= config.min_count  # The paper's first filter.
    strengths, linked = np.zeros((size, size), np.float32), np.zeros((size, size), bool)
    if config.conceptnet:
        linked[conceptnet[:, 0], conceptnet[:, 1]] = linked[conceptnet[:, 1], conceptnet[:, 0]] = True
        texts = [(story.album, [word for passage in story.words for word in passage]) for story in stories]
        together = _album_counts(((album, words, words) for album, words in texts), size)
        # The second filter: an edge whose words share no training story gets no strength.
        strengths += linked * common * together / (together.diagonal()[:, None] + _SMOOTHING)
    if config.associations:
        photos = [(story.album, *photo) for story in stories for photo in zip(story.tags, story.words, strict=True)]
        together = _album_counts(photos, size)
        tagged = collections.Counter(tag for _, tag in {(album, tag) for album, tags, _ in photos for tag in tags})
        seen = np.array([tagged[word] for word in range(size)], np.float32)
        likely = (together >= _MIN_ALBUMS) * common * together / (seen[:, None] + _SMOOTHING)
        strengths += likely * _strongest(likely, config.candidates)
        # Edges go to the words that are particular to a seed, not to those that every story uses.
        linked |= _strongest(likely / np.sqrt(story_counts + 1, dtype=np.float32), _LINKS)
    return ConceptGraph.from_dense(strengths, linked)
