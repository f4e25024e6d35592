"""Settles what a file of predictions leaves open: whether its texts are stories or sentences, and what its keys are."""

import collections
import dataclasses
import logging
import re
import statistics
from collections.abc import Sequence

from vst_jax.errors import UserError
from vst_jax.evaluation.layouts import Told

_PASSAGE_WORDS = 25  # VIST's passages have about ten words, and its stories fifty.
_INNER_END = re.compile(r"[.!?]\s+\w")


def matched(predictions: Sequence[Told], references: Sequence[Told]) -> tuple[list[Told], list[Told]]:
    """Returns both as whole stories, under the same album ids."""
    story_words = _mean_words(references)
    _check_not_peoples(predictions, references)
    told = _by_album(_joined(predictions, story_words), references)
    if _maybe_passages(references) and story_words <= min(_PASSAGE_WORDS, _mean_words(told) / 3):
        raise UserError(
            "--references: has single passages where the predictions have stories; "
            "give each story as one text, or as a list of its own, as in {album_id: [[sentence, ...], ...]}"
        )
    if any(story.is_window for story in references):
        return _by_window(told), _by_window(references)
    return told, list(references)


def _check_not_peoples(predictions: Sequence[Told], references: Sequence[Told]) -> None:
    """A file may keep the reference as a row's `text`, and have the system's story in a field of another name."""
    if not predictions[0].other_texts:
        return
    peoples = {_letters(text) for story in references for text in (story.text, *story.passages)}
    if 2 * sum(_letters(story.text) in peoples for story in predictions) > len(predictions):
        raise UserError(
            f"--predictions: its `text` is the references' own; if the system's story is in "
            f"{' or '.join(predictions[0].other_texts)}, make that the `text`"
        )


def _letters(text: str | None) -> str:
    return "".join(filter(str.isalnum, (text or "").lower()))


def _groups(stories: Sequence[Told]) -> list[list[Told]]:
    groups = collections.defaultdict(list)
    for story in stories:
        groups[story.album_id, story.story_id].append(story)
    return list(groups.values())


def _mean_words(stories: Sequence[Told]) -> float:
    return statistics.fmean(len((story.text or "").split()) for story in stories)


def _maybe_passages(stories: Sequence[Told]) -> list[str]:
    """Returns the texts that share their key with others, unless the file shows that its rows are whole stories."""
    for story in stories:
        if story.text is None or len(story.passages) > 1 or len(story.photos or ()) > 1:
            return []
        if story.photos and not story.story_id:  # Each may be the story of its one photo.
            return []
    return [story.text or "" for group in _groups(stories) if len(group) > 1 for story in group]


def _joined(predictions: Sequence[Told], story_words: float) -> list[Told]:
    """Only an album's first story is scored, so a list of passages must not pass for a list of stories.

    A text is taken for a passage if it is short, and either one sentence or under half as long as a reference.
    """

    def is_passage(text: str) -> bool:
        words = len(text.split())
        return words <= _PASSAGE_WORDS and (words < story_words / 2 or not _INNER_END.search(text))

    texts = _maybe_passages(predictions)
    share = sum(map(is_passage, texts)) / max(len(texts), 1)
    if share <= 1 / 3:
        return list(predictions)
    if share <= 1 / 2:
        raise UserError(
            "--predictions: an album has several texts, and they could be its stories or the sentences of one; "
            "give each story as one text"
        )
    logging.getLogger(__name__).warning("--predictions: each album's texts are taken as the sentences of one story.")
    return list(map(_one_story, _groups(predictions)))


def _one_story(passages: list[Told]) -> Told:
    texts = tuple(passage.text or "" for passage in passages)
    photos = tuple(photo for passage in passages for photo in passage.photos or ())
    return dataclasses.replace(passages[0], text=" ".join(texts), sentences=texts, photos=photos or None)


def _by_album(predictions: list[Told], references: Sequence[Told]) -> list[Told]:
    """A prediction that is keyed by the id of a reference story gets that story's album and photos."""
    keys = {story.album_id for story in predictions}
    stories = {story.story_id: story for story in references}
    has_no_albums = all(story.album_id == story.story_id for story in predictions)
    are_albums = keys <= {story.album_id for story in references} and not has_no_albums
    if are_albums or 2 * len(keys & stories.keys()) <= len(keys):
        return predictions

    def in_its_album(story: Told) -> Told:
        reference = stories.get(story.album_id, story)  # An unknown id stays, and is refused by name later.
        return dataclasses.replace(story, album_id=reference.album_id, photos=story.photos or reference.photos)

    return list(map(in_its_album, predictions))


def _by_window(stories: Sequence[Told]) -> list[Told]:
    """A user's long story is told in windows, and each is held to the reference for its own photos."""
    if not all(story.photos for story in stories):
        raise UserError("--predictions: to be scored against your own stories, each needs its photos, as in jsonl")
    return [dataclasses.replace(story, album_id=" ".join(story.photos or ())) for story in stories]
