"""Reads VIST's official files: stories in sequence (SIS) and descriptions in isolation (DII)."""

import collections
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vst_jax.errors import UserError
from vst_jax.photos.albums import natural
from vst_jax.storage.files import PathLike, as_id, read_json
from vst_jax.text.prose import cleaned


@dataclasses.dataclass(frozen=True)
class VistStory:
    story_id: str
    album_id: str
    photo_ids: tuple[str, ...]
    sentences: tuple[str, ...]  # Lower-cased and tokenised, with placeholders for names.
    originals: tuple[str, ...]  # As typed.
    roles: tuple[int, ...] = ()  # Only for a user's own story, which may be a window of a longer one.


def stories_file(root: PathLike, split: str) -> Path:
    return Path(root, "sis", f"{split}.story-in-sequence.json")


def _annotations(content: Any, path: PathLike, *fields: str) -> Iterator[dict[str, Any]]:
    annotations = content.get("annotations") if isinstance(content, dict) else content
    if not isinstance(annotations, list):
        raise UserError(f"{path}: has no list of annotations, so it is not a VIST file")
    for number, entry in enumerate(annotations, 1):
        for row in entry if isinstance(entry, list) else [entry]:
            lacking = [field for field in fields if not isinstance(row, dict) or row.get(field) is None]
            if lacking:
                raise UserError(f"{path}: annotation {number} has no {lacking[0]}")
            yield row


def read_stories(root: PathLike, split: str) -> list[VistStory]:
    """A split's stories, in the order of their ids, whatever that of the file."""
    path = stories_file(root, split)
    return stories_in(read_json(path), path)


def stories_in(content: Any, path: PathLike) -> list[VistStory]:
    """The same from the content of a story-in-sequence file."""
    order = "worker_arranged_photo_order"
    grouped = collections.defaultdict(list)
    for row in _annotations(content, path, "story_id", "album_id", "photo_flickr_id", order, "text"):
        grouped[as_id(row["story_id"])].append(row)
    stories = []
    for story_id, rows in sorted(grouped.items(), key=lambda item: natural(item[0])):
        places = [as_id(row[order]) for row in rows]
        if not all(map(str.isdecimal, places)) or len(set(places)) < len(places):
            raise UserError(f"{path}: story {story_id} has {order} {', '.join(places)}; they must be distinct integers")
        rows.sort(key=lambda row: int(as_id(row[order])))
        photo_ids = tuple(as_id(row["photo_flickr_id"]) for row in rows)
        sentences = tuple(cleaned(str(row["text"]), path) for row in rows)
        originals = tuple(cleaned(str(row.get("original_text", "")), path) for row in rows)
        stories.append(VistStory(story_id, as_id(rows[0]["album_id"]), photo_ids, sentences, originals))
    return stories


def read_captions(root: PathLike, split: str) -> dict[str, list[str]]:
    """Each photo's captions. DII is optional: without its file there are none."""
    path = Path(root, "dii", f"{split}.description-in-isolation.json")
    captions: dict[str, list[str]] = {}
    for row in _annotations(read_json(path), path, "photo_flickr_id", "text") if path.exists() else ():
        if text := cleaned(str(row["text"]), path):
            captions.setdefault(as_id(row["photo_flickr_id"]), []).append(text)
    return {photo: sorted(texts) for photo, texts in sorted(captions.items())}
