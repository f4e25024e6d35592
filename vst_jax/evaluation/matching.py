"""Settles what a file of predictions leaves open: whether its texts are stories or sentences, and what its keys are."""

import collections
import dataclasses
import logging
import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from vst_jax.errors import UserError
from vst_jax.evaluation.layouts import Told

_logger = logging.getLogger(__name__)

_MAX_PASSAGE_WORDS = 25  # VIST's passages have about ten words, and its stories fifty.
_INNER_SENTENCE_END = re.compile(r"[.!?]\s+\w")
# The share of a file's texts that look like passages decides whether they are taken as stories, refused, or joined.
_STORIES_UP_TO_SHARE = 1 / 3
_UNCLEAR_UP_TO_SHARE = 1 / 2


class Case(NamedTuple):
    """A story to score, with people's stories for the same album if there are any."""

    story: Told
    references: list[Told]


def whole_stories(predictions: Sequence[Told]) -> list[Told]:
    """Returns predictions as whole stories, where there are no references to judge their lengths by."""
    stories = _join_passages(predictions, reference_words=0.0)
    return _key_by_window(stories) if any(story.is_window for story in stories) else stories


def matched(predictions: Sequence[Told], references: Sequence[Told]) -> tuple[list[Told], list[Told]]:
    """Returns the predictions and the references as whole stories under matching ids, or says why they do not match."""
    reference_words = _mean_words(references)
    _check_not_copied(predictions, references)
    stories = _join_passages(predictions, reference_words)
    stories = _key_by_album(stories, references)

    if _possible_passages(references) and reference_words <= min(_MAX_PASSAGE_WORDS, _mean_words(stories) / 3):
        raise UserError(
            "--references: has single passages where the predictions have stories; "
            "give each story as one text, or as a list of its own, as in {album_id: [[sentence, ...], ...]}"
        )
    if any(story.is_window for story in references):
        return _key_by_window(stories), _key_by_window(references)
    return stories, list(references)


def _mean_words(stories: Sequence[Told]) -> float:
    return statistics.fmean(len((story.text or "").split()) for story in stories)


def _check_not_copied(predictions: Sequence[Told], references: Sequence[Told]) -> None:
    """Refuses a file that keeps the reference as a row's `text`, and has the system's story in another field."""
    other_fields = predictions[0].other_texts
    if not other_fields:
        return
    reference_texts = {_letters(text) for story in references for text in (story.text, *story.passages)}
    copies = sum(_letters(story.text) in reference_texts for story in predictions)
    if copies > len(predictions) / 2:
        raise UserError(
            "--predictions: its `text` is the references' own; if the system's story is in "
            f"{' or '.join(other_fields)}, make that the `text`"
        )


def _letters(text: str | None) -> str:
    """Returns a text's letters and digits in lower case, which are the same however it was tokenised."""
    return "".join(character for character in (text or "").lower() if character.isalnum())


def _join_passages(predictions: Sequence[Told], reference_words: float) -> list[Told]:
    """Joins the texts under each key into one story, if they look like passages.

    Only an album's first story is scored, so a list of passages must not pass for a list of stories.
    """
    texts = _possible_passages(predictions)
    passage_count = sum(_looks_like_passage(text, reference_words) for text in texts)
    share = passage_count / max(len(texts), 1)
    if share <= _STORIES_UP_TO_SHARE:
        return list(predictions)
    if share <= _UNCLEAR_UP_TO_SHARE:
        raise UserError(
            "--predictions: an album has several texts, and they could be its stories or the sentences of one; "
            "give each story as one text"
        )
    _logger.warning("--predictions: each album's texts are taken as the sentences of one story.")
    return [_as_one_story(passages) for passages in _group_by_key(predictions)]


def _possible_passages(stories: Sequence[Told]) -> list[str]:
    """Returns the texts that share their key with others, unless the file shows that its rows are whole stories."""
    for story in stories:
        if story.text is None or len(story.passages) > 1 or len(story.photos or ()) > 1:
            return []
        if story.photos and not story.story_id:  # Each may be the story of its one photo.
            return []
    groups = [group for group in _group_by_key(stories) if len(group) > 1]
    return [story.text or "" for group in groups for story in group]


def _looks_like_passage(text: str, reference_words: float) -> bool:
    """Says whether a text is short, and either one sentence or under half as long as a reference."""
    words = len(text.split())
    if words > _MAX_PASSAGE_WORDS:
        return False
    return words < reference_words / 2 or not _INNER_SENTENCE_END.search(text)


def _group_by_key(stories: Sequence[Told]) -> list[list[Told]]:
    groups = collections.defaultdict(list)
    for story in stories:
        groups[story.album_id, story.story_id].append(story)
    return list(groups.values())


def _as_one_story(passages: list[Told]) -> Told:
    texts = tuple(passage.text or "" for passage in passages)
    photos = tuple(photo for passage in passages for photo in passage.photos or ())
    return dataclasses.replace(passages[0], text=" ".join(texts), sentences=texts, photos=photos or None)


def _key_by_album(predictions: list[Told], references: Sequence[Told]) -> list[Told]:
    """Gives a prediction that is keyed by the id of a reference story that story's album and photos."""
    if not _is_keyed_by_story(predictions, references):
        return predictions
    reference_by_id = {story.story_id: story for story in references}
    stories = []
    for story in predictions:
        # An unknown id stays, and is refused by name later.
        reference = reference_by_id.get(story.album_id, story)
        stories.append(dataclasses.replace(story, album_id=reference.album_id, photos=story.photos or reference.photos))
    return stories


def _is_keyed_by_story(predictions: Sequence[Told], references: Sequence[Told]) -> bool:
    """Says whether most of what the predictions have as album ids are in fact the ids of reference stories."""
    keys = {story.album_id for story in predictions}
    album_ids = {story.album_id for story in references}
    story_ids = {story.story_id for story in references}
    # A row that names no album has its story id in that place.
    names_albums = any(story.album_id != story.story_id for story in predictions)
    if names_albums and keys <= album_ids:
        return False
    return len(keys & story_ids) > len(keys) / 2


def _key_by_window(stories: Sequence[Told]) -> list[Told]:
    """Keys stories by their photos: a user's long story is told in windows, and each has a reference of its own."""
    if not all(story.photos for story in stories):
        raise UserError("--predictions: to be scored against your own stories, each needs its photos, as in jsonl")
    return [dataclasses.replace(story, album_id=" ".join(story.photos or ())) for story in stories]
