"""Reads VIST's official files: stories in sequence (SIS) and descriptions in isolation (DII)."""

import collections
import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from vst_jax.errors import UserError
from vst_jax.photos.folders import natural
from vst_jax.storage.files import PathLike, as_id, read_json
from vst_jax.text.prose import cleaned

_ORDER_FIELD = "worker_arranged_photo_order"


@dataclasses.dataclass(frozen=True)
class VistStory:
    """A story that has one sentence for each of its photos.

    Attributes:
        story_id: The story's id.
        album_id: The id of the album that its photos come from.
        photo_ids: The photos, in the story's order.
        sentences: The sentences, lower-cased and tokenised, with placeholders for names.
        originals: The sentences as they were typed.
        roles: The photos' roles, only for a user's own story, which may be a window of a longer one.
        note: What the album's owner said of it, with stand-ins for names. Only the written corpus has these five.
        title: The story's title.
        voice: The name of the voice that it is in.
        captions: A caption of each photo in the manner of a machine's, if the story has any.
        occasion: What the album is of, such as "a wedding", if the story says.
    """

    story_id: str
    album_id: str
    photo_ids: tuple[str, ...]
    sentences: tuple[str, ...]
    originals: tuple[str, ...]
    roles: tuple[int, ...] = ()
    # Stored data holds a digest of the stories' `repr`, which these must therefore stay out of.
    note: str = dataclasses.field(default="", repr=False)
    title: str = dataclasses.field(default="", repr=False)
    voice: str = dataclasses.field(default="", repr=False)
    captions: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    occasion: str = dataclasses.field(default="", repr=False)


def stories_file(root: PathLike, split: str) -> Path:
    """Returns the path of a split's story-in-sequence file."""
    return Path(root, "sis", f"{split}.story-in-sequence.json")


def _annotations(content: Any, path: PathLike, *fields: str) -> Iterator[dict[str, Any]]:
    """Yields the annotations in a VIST file's content, and refuses one that lacks any of `fields`."""
    annotations = content.get("annotations") if isinstance(content, dict) else content
    if not isinstance(annotations, list):
        raise UserError(f"{path}: has no list of annotations, so it is not a VIST file")
    for number, entry in enumerate(annotations, 1):
        rows = entry if isinstance(entry, list) else [entry]
        for row in rows:
            for field in fields:
                if not isinstance(row, dict) or row.get(field) is None:
                    raise UserError(f"{path}: annotation {number} has no {field}")
            yield row


def read_stories(root: PathLike, split: str) -> list[VistStory]:
    """Reads a split's stories, in the order of their ids, whatever that of the file."""
    path = stories_file(root, split)
    return stories_in(read_json(path), path)


def read_more_training(root: PathLike, splits: Mapping[str, Sequence[VistStory]]) -> list[VistStory]:
    """Returns a further folder's training stories, but for those that `splits` has already or holds out.

    A story is held out if its album or any of its photos is in val or test.
    """
    held_out = [story for split, stories in splits.items() if split != "train" for story in stories]
    albums = {story.album_id for story in held_out}
    photos = {photo for story in held_out for photo in story.photo_ids}
    known = {(story.photo_ids, story.sentences) for story in splits["train"]}
    stories = read_stories(root, "train")
    added = [
        story
        for story in stories
        if story.album_id not in albums
        and photos.isdisjoint(story.photo_ids)
        and (story.photo_ids, story.sentences) not in known
    ]
    if len(added) < len(stories):
        message = (
            "%s: %d stories are left out, since an earlier folder trains on them or has their photos in val or test."
        )
        logging.getLogger(__name__).warning(message, root, len(stories) - len(added))
    return added


def stories_in(content: Any, path: PathLike) -> list[VistStory]:
    """Returns the stories in the content of a story-in-sequence file, in the order of their ids."""
    rows_by_story = collections.defaultdict(list)
    for row in _annotations(content, path, "story_id", "album_id", "photo_flickr_id", _ORDER_FIELD, "text"):
        rows_by_story[as_id(row["story_id"])].append(row)
    return [_story(story_id, rows_by_story[story_id], path) for story_id in sorted(rows_by_story, key=natural)]


def _story(story_id: str, rows: list[dict[str, Any]], path: PathLike) -> VistStory:
    """Builds a story from its annotations, which may come in any order."""
    places = [as_id(row[_ORDER_FIELD]) for row in rows]
    if not all(place.isdecimal() for place in places) or len(set(places)) < len(places):
        raise UserError(
            f"{path}: story {story_id} has {_ORDER_FIELD} {', '.join(places)}; they must be distinct integers"
        )
    rows = sorted(rows, key=lambda row: int(as_id(row[_ORDER_FIELD])))
    return VistStory(
        story_id=story_id,
        album_id=as_id(rows[0]["album_id"]),
        photo_ids=tuple(as_id(row["photo_flickr_id"]) for row in rows),
        sentences=tuple(cleaned(str(row["text"]), path) for row in rows),
        originals=tuple(cleaned(str(row.get("original_text") or ""), path) for row in rows),
    )


def read_captions(root: PathLike, split: str) -> dict[str, list[str]]:
    """Reads each photo's captions. DII is optional: without its file there are none."""
    path = Path(root, "dii", f"{split}.description-in-isolation.json")
    if not path.exists():
        return {}
    captions: dict[str, list[str]] = {}
    for row in _annotations(read_json(path), path, "photo_flickr_id", "text"):
        if text := cleaned(str(row["text"]), path):
            captions.setdefault(as_id(row["photo_flickr_id"]), []).append(text)
    return {photo: sorted(texts) for photo, texts in sorted(captions.items())}
