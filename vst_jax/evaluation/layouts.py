"""Files of stories: our JSON Lines, `{album_id: [story]}`, the 2018 Challenge's, VIST's, and a user's own."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

from vst_jax.data import vist
from vst_jax.errors import UserError
from vst_jax.storage.files import PathLike, as_id, as_path, read_json_values
from vst_jax.text.prose import MAX_CHARACTERS, cleaned
from vst_jax.text.treebank import tokenise

Record = dict[str, Any]  # One line of our own layout.
_MAX_TEXTS = 1000  # Under one key.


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
    story_id: str | None = None
    is_window: bool = False  # Of a user's own story, which is told five photos at a time.
    other_texts: tuple[str, ...] = ()  # The names of the row's other fields that hold prose.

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


def read(path: PathLike, split: str = "test", predicted: bool = False) -> list[Told]:
    """Reads stories in any layout. A file that is meant to be `predicted` is refused if its texts are people's."""
    if as_path(path).is_dir():
        return list(map(_from_vist, vist.read_stories(path, split)))
    values = read_json_values(path)
    content = values[0] if len(values) == 1 else values
    keys = "text", "photos"
    if not isinstance(content, dict):
        rows = content if isinstance(content, list) else values
    elif "output_stories" in content:
        rows, keys = content["output_stories"], ("story_text_normalized", "photo_sequence")
    elif "annotations" in content:
        rows = content["annotations"]
    elif content.keys() & {"album_id", "story_id", "sentences"}:
        rows = values
    else:
        rows = [row for key, value in content.items() for row in _keyed_rows(path, key, value)]
    if not rows or not isinstance(rows, list):
        raise UserError(f"{path}: holds no stories")
    first = rows[0][0] if isinstance(rows[0], list) and rows[0] else rows[0]
    fields = first if isinstance(first, dict) else {}
    if "worker_arranged_photo_order" in fields:
        if predicted:  # Other groups add their system's story to these rows, and leave the `text` as it was.
            raise UserError(
                f"{path}: its rows are VIST's annotations, whose `text` is a person's; "
                "give the system's stories as {album_id: [story]} or {story_id: story}"
            )
        return list(map(_from_vist, vist.stories_in(rows, path)))
    if fields.keys() >= {"photos", "sentences"} and "album_id" not in fields:
        from vst_jax.data import own_stories  # It brings JAX, which scoring otherwise does without.

        splits, _ = own_stories.read(path)
        return list(map(_from_vist, splits.get(split) or [story for own in splits.values() for story in own]))
    return [_told(f"{path}: story {number}", row, *keys) for number, row in enumerate(rows, 1)]


def _is_prose(value: Any) -> bool:
    """Says whether a value, or the first of a list, is a text of three words or more, which no id or concept is."""
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, str) and first.count(" ") >= 2


def _from_vist(story: vist.VistStory) -> Told:
    text, sentences = " ".join(story.sentences), story.sentences
    return Told(
        story.album_id, text, story.photo_ids, sentences=sentences, story_id=story.story_id, is_window=bool(story.roles)
    )


def _keyed_rows(path: PathLike, key: str, value: Any) -> list[Record]:
    values = [value] if isinstance(value, str) else value
    if isinstance(values, list) and len(values) > _MAX_TEXTS:
        raise UserError(f"{path}: album {key} has {len(values):,} texts, which is past the limit of {_MAX_TEXTS:,}")
    if isinstance(values, list) and values and all(isinstance(text, str) for text in values):
        return [{"album_id": key, "text": text} for text in values]
    if isinstance(values, list) and values and all(isinstance(words, list) for words in values):
        phrases = [_is_prose(item) for own in values for item in own[:_MAX_TEXTS]]
        if 2 * sum(phrases) > len(phrases):
            return [{"album_id": key, "sentences": sentences} for sentences in values]
        return [{"album_id": key, "concepts": values}]
    raise UserError(f"{path}: album {key} must have a list of stories, or a list of concepts for each photo")


def _told(where: str, row: Any, text_key: str, photos_key: str) -> Told:
    if not isinstance(row, dict) or not row.keys() & {"album_id", "story_id"}:
        raise UserError(f"{where} has no album_id")
    if not isinstance(row.get(text_key), str) and (text_key in row or not row.keys() & {"concepts", "sentences"}):
        raise UserError(f"{where} has no string as its {text_key}")

    def strings(key: str) -> tuple[str, ...] | None:
        if key not in row:
            return None
        if not isinstance(row[key], list):
            raise UserError(f"{where} has no list as its {key}")
        items = [item for entry in row[key] for item in (entry if isinstance(entry, list) else [entry])]
        if len(items) > MAX_CHARACTERS:
            raise UserError(f"{where} has {len(items):,} {key}, which is past the limit of {MAX_CHARACTERS:,}")
        return tuple(cleaned(as_id(item), where) for item in items)

    photos, concepts, candidates, sentences = map(strings, (photos_key, "concepts", "candidates", "sentences"))
    if not isinstance(row.get("caption_photos", 0), int):
        raise UserError(f"{where} has no whole number as its caption_photos")
    text = row.get(text_key, None if sentences is None else " ".join(sentences))
    return Told(
        album_id=as_id(row.get("album_id", row.get("story_id"))),
        text=text and cleaned(text, where),
        photos=photos,
        concepts=concepts,
        candidates=candidates,
        caption_photos=row.get("caption_photos"),
        sentences=sentences,
        persona=str(row["persona"]) if row.get("persona") else None,
        story_id=as_id(row["story_id"]) if "story_id" in row else None,
        other_texts=tuple(key for key, value in row.items() if key not in (text_key, "sentences") and _is_prose(value)),
    )
