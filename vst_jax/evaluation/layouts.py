"""Files of stories: our JSON Lines, `{album_id: [story]}`, the 2018 Challenge's layout, and VIST itself."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

from vst_jax.concepts.prose import cleaned
from vst_jax.concepts.treebank import tokenise
from vst_jax.data import vist
from vst_jax.errors import UserError
from vst_jax.files import PathLike, as_id, as_path, read_json_values

Record = dict[str, Any]  # One line of our own layout.


@dataclasses.dataclass(frozen=True)
class Told:
    """A story, with as much about it as its file says."""

    album_id: str
    text: str | None  # None in a file of concepts alone.
    photos: tuple[str, ...] | None = None
    concepts: tuple[str, ...] | None = None
    candidates: tuple[str, ...] | None = None
    caption_photos: int | None = None
    sentences: tuple[str, ...] | None = None
    persona: str | None = None

    @property
    def passages(self) -> tuple[str, ...]:
        """Its sentences or, where the file does not mark them, its whole text."""
        return self.sentences or ((self.text,) if self.text else ())


def write(records: Iterable[Record], layout: str) -> str:
    """The outside layouts hold tokenised text, as their scorers expect, and the first story of each key."""
    if layout == "jsonl":
        return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    firsts: dict[Any, Record] = {}
    for record in records:
        firsts.setdefault(record["album_id"] if layout == "album" else tuple(record["photos"]), record)
    texts = [(record, " ".join(tokenise(record["text"]))) for record in firsts.values()]
    if layout == "album":
        return json.dumps({record["album_id"]: [text] for record, text in texts})
    stories = [
        {"album_id": record["album_id"], "photo_sequence": record["photos"], "story_text_normalized": text}
        for record, text in texts
    ]
    info = {"additional_description": "Stories by vst_jax"}
    return json.dumps({"team_name": "vst_jax", "evaluation_info": info, "output_stories": stories})


def read(path: PathLike, split: str = "test") -> list[Told]:
    if as_path(path).is_dir():
        return [
            Told(s.album_id, " ".join(s.sentences), s.photo_ids, sentences=s.sentences)
            for s in vist.read_stories(path, split)
        ]
    values = read_json_values(path)
    content = values[0] if len(values) == 1 else values
    if isinstance(content, dict) and "output_stories" in content:
        rows, keys = content["output_stories"], ("story_text_normalized", "photo_sequence")
    elif isinstance(content, dict) and "album_id" not in content:
        rows = [row for album, value in content.items() for row in _album_rows(path, album, value)]
        keys = ("text", "photos")
    else:
        rows, keys = content if isinstance(content, list) else values, ("text", "photos")
    if not rows or not isinstance(rows, list):
        raise UserError(f"{path}: holds no stories")
    return [_told(f"{path}: story {number}", row, *keys) for number, row in enumerate(rows, 1)]


def _album_rows(path: PathLike, album: str, value: Any) -> list[Record]:
    values = [value] if isinstance(value, str) else value
    if isinstance(values, list) and values and all(isinstance(text, str) for text in values):
        return [{"album_id": album, "text": text} for text in values]
    if isinstance(values, list) and values and all(isinstance(words, list) for words in values):
        return [{"album_id": album, "concepts": values}]
    raise UserError(f"{path}: album {album} must have a list of stories, or a list of concepts for each photo")


def _told(where: str, row: Any, text_key: str, photos_key: str) -> Told:
    if not isinstance(row, dict) or "album_id" not in row:
        raise UserError(f"{where} has no album_id")
    if not isinstance(row.get(text_key), str) and (text_key in row or "concepts" not in row):
        raise UserError(f"{where} has no string as its {text_key}")

    def strings(key: str) -> tuple[str, ...] | None:
        if key not in row:
            return None
        if not isinstance(row[key], list):
            raise UserError(f"{where} has no list as its {key}")
        return tuple(
            cleaned(as_id(item)) for entry in row[key] for item in (entry if isinstance(entry, list) else [entry])
        )

    photos, concepts, candidates, sentences = map(strings, (photos_key, "concepts", "candidates", "sentences"))
    if not isinstance(row.get("caption_photos", 0), int):
        raise UserError(f"{where} has no whole number as its caption_photos")
    persona = str(row["persona"]) if row.get("persona") else None
    album, text = as_id(row["album_id"]), row.get(text_key) and cleaned(row[text_key])
    return Told(album, text, photos, concepts, candidates, row.get("caption_photos"), sentences, persona)
