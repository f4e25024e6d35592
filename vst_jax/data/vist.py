"""Reads VIST's official files: stories in sequence (SIS) and descriptions in isolation (DII)."""

import collections
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vst_jax.errors import UserError
from vst_jax.files import PathLike, read_json


@dataclasses.dataclass(frozen=True)
class VistStory:
    story_id: str
    album_id: str
    photo_ids: tuple[str, ...]
    sentences: tuple[str, ...]  # Lower-cased and tokenised, with placeholders for names.
    originals: tuple[str, ...]  # As typed.


def stories_file(root: PathLike, split: str) -> Path:
    return Path(root, "sis", f"{split}.story-in-sequence.json")


def _annotations(path: Path, *fields: str) -> Iterator[dict[str, Any]]:
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("annotations"), list):
        raise UserError(f"{path}: has no list of annotations, so it is not a VIST file")
    for number, entry in enumerate(content["annotations"], 1):
        for row in entry if isinstance(entry, list) else [entry]:
            lacking = [field for field in fields if not isinstance(row, dict) or row.get(field) is None]
            if lacking:
                raise UserError(f"{path}: annotation {number} has no {lacking[0]}")
            yield row


def read_stories(root: PathLike, split: str) -> list[VistStory]:
    """A split's stories, in the order of the file."""
    path, order = stories_file(root, split), "worker_arranged_photo_order"
    grouped = collections.defaultdict(list)
    for row in _annotations(path, "story_id", "album_id", "photo_flickr_id", order, "text"):
        grouped[str(row["story_id"])].append(row)
    stories = []
    for story_id, rows in grouped.items():
        places = [str(row[order]) for row in rows]
        if not all(map(str.isdecimal, places)) or len(set(places)) < len(places):
            raise UserError(f"{path}: story {story_id} has {order} {', '.join(places)}; they must be distinct integers")
        rows.sort(key=lambda row: int(row[order]))
        photo_ids = tuple(str(row["photo_flickr_id"]) for row in rows)
        sentences = tuple(" ".join(str(row["text"]).split()) for row in rows)
        originals = tuple(str(row.get("original_text", "")) for row in rows)
        stories.append(VistStory(story_id, str(rows[0]["album_id"]), photo_ids, sentences, originals))
    return stories


def read_captions(root: PathLike, split: str) -> dict[str, list[str]]:
    """Each photo's captions. DII is optional: without its file there are none."""
    path = Path(root, "dii", f"{split}.description-in-isolation.json")
    captions: dict[str, list[str]] = {}
    for row in _annotations(path, "photo_flickr_id", "text") if path.exists() else ():
        if text := " ".join(str(row["text"]).split()):
            captions.setdefault(str(row["photo_flickr_id"]), []).append(text)
    return captions
