"""Settles what a file of predictions leaves open: whether its texts are stories or sentences, and what its keys are."""

import collections
import dataclasses
import logging
import re
import statistics
from collections.abc import Sequence

from vst_jax.errors import UserError
from vst_jax.evaluation.layouts import Told

_SENTENCE_WORDS = 30  # VIST's passages have about ten words, and its stories fifty.
_INNER_END = re.compile(r"[.!?]\s+\w")


def matched(predictions: Sequence[Told], references: Sequence[Told]) -> tuple[list[Told], list[Told]]:
    """Returns both as whole stories, under the same album ids."""
    told = _by_album(_joined(predictions), references)
    if _looks_split(references) > 2 / 3 and _words(told) > 3 * _words(references):
        raise UserError(
            "--references: has single sentences where the predictions have stories; "
            "give each story as one text, or as a list of its own, as in {album_id: [[sentence, ...], ...]}"
        )
    if any(story.is_window for story in references):
        return _by_window(told), _by_window(references)
    return told, list(references)


def _groups(stories: Sequence[Told]) -> list[list[Told]]:
    groups = collections.defaultdict(list)
    for story in stories:
        groups[story.album_id, story.story_id].append(story)
    return list(groups.values())


def _words(stories: Sequence[Told]) -> float:
    return statistics.fmean(len((story.text or "").split()) for story in stories)


def _looks_split(stories: Sequence[Told]) -> float:
    """Returns the share of single sentences among the texts that share their key with others, and say no more."""
    if any(story.text is None or story.photos or len(story.passages) > 1 for story in stories):
        return 0.0
    texts = [story.text or "" for group in _groups(stories) if len(group) > 1 for story in group]
    single = [len(text.split()) <= _SENTENCE_WORDS and not _INNER_END.search(text) for text in texts]
    return sum(single) / max(len(single), 1)


def _joined(predictions: Sequence[Told]) -> list[Told]:
    """Only an album's first story is scored, so a list of sentences must not pass for a list of stories."""
    share = _looks_split(predictions)
    if share <= 1 / 3:
        return list(predictions)
    if share <= 1 / 2:
        raise UserError(
            "--predictions: an album has several texts, and they could be its stories or the sentences of one; "
            "give each story as one text"
        )
    logging.getLogger(__name__).warning("--predictions: each album's texts are taken as the sentences of one story.")
    groups = [(group[0], tuple(story.text or "" for story in group)) for group in _groups(predictions)]
    return [dataclasses.replace(first, text=" ".join(texts), sentences=texts) for first, texts in groups]


def _by_album(predictions: list[Told], references: Sequence[Told]) -> list[Told]:
    """A prediction that is keyed by the id of a reference story gets that story's album and photos."""
    keys = {story.album_id for story in predictions}
    stories = {story.story_id: story for story in references}
    has_no_albums = all(story.album_id == story.story_id for story in predictions)
    are_albums = keys <= {story.album_id for story in references} and not has_no_albums
    if are_albums or not keys <= stories.keys():
        return predictions
    own = [stories[story.album_id] for story in predictions]
    return [
        dataclasses.replace(story, album_id=reference.album_id, photos=story.photos or reference.photos)
        for story, reference in zip(predictions, own, strict=True)
    ]


def _by_window(stories: Sequence[Told]) -> list[Told]:
    """A user's long story is told in windows, and each is held to the reference for its own photos."""
    if not all(story.photos for story in stories):
        raise UserError("--predictions: to be scored against your own stories, each needs its photos, as in jsonl")
    return [dataclasses.replace(story, album_id=" ".join(story.photos or ())) for story in stories]
