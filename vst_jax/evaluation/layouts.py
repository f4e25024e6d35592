"""Reads and writes files of stories.

The layouts are our JSON Lines, `{album_id: [story]}`, the 2018 Challenge's, VIST's, `vst tell --each`'s, and a
user's own.
"""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

from vst_jax.data import vist
from vst_jax.errors import UserError
from vst_jax.storage.files import PathLike, as_id, as_path, read_json_values
from vst_jax.text.prose import MAX_CHARACTERS, cleaned
from vst_jax.text.treebank import tokenise

# A record is one line of our own layout.
Record = dict[str, Any]

_MAX_TEXTS_PER_KEY = 1000


@dataclasses.dataclass(frozen=True)
class Told:
    """A story that was read from a file, with as much about it as the file says.

    Attributes:
        album_id: The id of its album or, if the file names none, of the story.
        text: The whole story, or None in a file of concepts alone.
        photos: The ids of its photos.
        concepts: The planned concepts of all its photos.
        candidates: The candidate concepts of all its photos.
        caption_photos: How many of its photos had a caption in the place of an image.
        sentences: Its passages, if the file marks them.
        persona: The persona that it was asked to be in.
        story_id: The id of the story itself.
        is_window: Whether it is a window of a user's own story, which is told five photos at a time.
        other_texts: The names of the row's other fields that hold prose.
    """

    album_id: str
    text: str | None
    photos: tuple[str, ...] | None = None
    concepts: tuple[str, ...] | None = None
    candidates: tuple[str, ...] | None = None
    caption_photos: int | None = None
    sentences: tuple[str, ...] | None = None
    persona: str | None = None
    story_id: str | None = None
    is_window: bool = False
    other_texts: tuple[str, ...] = ()

    @property
    def passages(self) -> tuple[str, ...]:
        """The passages that make up the story: its sentences or, if the file does not mark them, its whole text."""
        if self.sentences:
            return self.sentences
        return (self.text,) if self.text else ()


@dataclasses.dataclass(frozen=True)
class _FieldNames:
    """The names that a layout gives to a story's text and its photos."""

    text: str
    photos: str


_OUR_FIELDS = _FieldNames(text="text", photos="photos")
_CHALLENGE_FIELDS = _FieldNames(text="story_text_normalized", photos="photo_sequence")


def write(records: Iterable[Record], layout: str) -> str:
    """Returns the content of a file in the layout "jsonl", "album" or "challenge".

    The last two hold tokenised text, as their scorers expect, and only the first story of each album or photo sequence.
    """
    if layout == "jsonl":
        return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    if layout == "album":
        return _album_file(records)
    return _challenge_file(records)


def _album_file(records: Iterable[Record]) -> str:
    stories = {}
    for record in records:
        if record["album_id"] not in stories:
            stories[record["album_id"]] = [_tokenised_text(record)]
    return json.dumps(stories)


def _challenge_file(records: Iterable[Record]) -> str:
    stories = {}
    for record in records:
        sequence = tuple(record["photos"])
        if sequence not in stories:
            stories[sequence] = {
                "album_id": record["album_id"],
                _CHALLENGE_FIELDS.photos: record["photos"],
                _CHALLENGE_FIELDS.text: _tokenised_text(record),
            }
    content = {
        "team_name": "vst_jax",
        "evaluation_info": {"additional_description": "Stories by vst_jax"},
        "output_stories": list(stories.values()),
    }
    return json.dumps(content)


def _tokenised_text(record: Record) -> str:
    return " ".join(tokenise(record["text"]))


def read(path: PathLike, split: str = "test", predicted: bool = False) -> list[Told]:
    """Reads stories in any layout.

    Args:
        path: A file of stories, or VIST's folder.
        split: The split to take from VIST's folder, or from a user's own stories.
        predicted: Whether the file is meant to hold a system's stories. It is then refused if its texts are people's.
    """
    if as_path(path).is_dir():
        return _from_vist(vist.read_stories(path, split))

    rows, field_names = _read_rows(path)
    if not rows or not isinstance(rows, list):
        raise UserError(f"{path}: holds no stories")

    fields = _fields_of_first(rows)
    if "worker_arranged_photo_order" in fields:
        # Other groups add their system's story to these rows, and leave the `text` as it was.
        if predicted:
            raise UserError(
                f"{path}: its rows are VIST's annotations, whose `text` is a person's; "
                "give the system's stories as {album_id: [story]} or {story_id: story}"
            )
        return _from_vist(vist.stories_in(rows, path))
    if "id" in fields and fields.isdisjoint({"album_id", "story_id"}) and fields & {"captions", "error"}:
        # `vst tell --each` wrote this, and an album that it could not tell has an error in the place of a story.
        rows = [row | {"album_id": row.get("id")} for row in rows if isinstance(row, dict) and "error" not in row]
        if not rows:
            raise UserError(f"{path}: holds no stories")
    elif "photos" in fields and "sentences" in fields and "album_id" not in fields:
        return _read_own_stories(path, split)
    return [_parse_row(row, field_names, f"{path}: story {number}") for number, row in enumerate(rows, 1)]


def _read_rows(path: PathLike) -> tuple[Any, _FieldNames]:
    """Returns what a file has in the place of its list of rows, still unchecked, and the names of their fields."""
    values = read_json_values(path)
    content = values[0] if len(values) == 1 else values
    if isinstance(content, list):
        return content, _OUR_FIELDS
    if not isinstance(content, dict):
        return values, _OUR_FIELDS
    if "output_stories" in content:
        return content["output_stories"], _CHALLENGE_FIELDS
    if "annotations" in content:
        return content["annotations"], _OUR_FIELDS
    if content.keys() & {"album_id", "story_id", "sentences"}:  # This is JSON Lines with a single line.
        return values, _OUR_FIELDS
    rows = [row for key, value in content.items() for row in _rows_under_key(path, key, value)]
    return rows, _OUR_FIELDS


def _rows_under_key(path: PathLike, key: str, value: Any) -> list[Record]:
    """Returns the rows for one entry of a file that maps ids to texts, to lists of sentences, or to concepts."""
    entries = [value] if isinstance(value, str) else value
    if isinstance(entries, list) and entries:
        if len(entries) > _MAX_TEXTS_PER_KEY:
            raise UserError(
                f"{path}: album {key} has {len(entries):,} texts, which is past the limit of {_MAX_TEXTS_PER_KEY:,}"
            )
        if all(isinstance(entry, str) for entry in entries):
            return [{"album_id": key, "text": text} for text in entries]
        if all(isinstance(entry, list) for entry in entries):
            if _is_mostly_prose(entries):
                return [{"album_id": key, "sentences": sentences} for sentences in entries]
            return [{"album_id": key, "concepts": entries}]
    raise UserError(f"{path}: album {key} must have a list of stories, or a list of concepts for each photo")


def _is_mostly_prose(lists: list[list[Any]]) -> bool:
    is_prose = [_is_prose(item) for items in lists for item in items[:_MAX_TEXTS_PER_KEY]]
    return sum(is_prose) > len(is_prose) / 2


def _is_prose(value: Any) -> bool:
    """Says whether a value, or the first of a list, is a text of three words or more, which no id or concept is."""
    first = _first_if_list(value)
    return isinstance(first, str) and first.count(" ") >= 2


def _first_if_list(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value else value


def _fields_of_first(rows: list[Any]) -> set[str]:
    # VIST puts each of its rows into a list of its own.
    first_row = _first_if_list(rows[0])
    return set(first_row) if isinstance(first_row, dict) else set()


def _read_own_stories(path: PathLike, split: str) -> list[Told]:
    """Returns a user's own stories of one split, or all of them if that split has none."""
    from vst_jax.data import own_stories  # It brings JAX, which scoring otherwise does without.

    splits, _ = own_stories.read(path)
    if splits.get(split):
        return _from_vist(splits[split])
    return _from_vist(story for stories in splits.values() for story in stories)


def _from_vist(stories: Iterable[vist.VistStory]) -> list[Told]:
    return [
        Told(
            album_id=story.album_id,
            text=" ".join(story.sentences),
            photos=story.photo_ids,
            sentences=story.sentences,
            story_id=story.story_id,
            is_window=bool(story.roles),
        )
        for story in stories
    ]


def _parse_row(row: Any, field_names: _FieldNames, where: str) -> Told:
    """Checks a row and returns its story. `where` names the row in errors."""
    if not isinstance(row, dict) or not row.keys() & {"album_id", "story_id"}:
        raise UserError(f"{where} has no album_id")
    text = row.get(field_names.text)
    does_without_text = field_names.text not in row and ("concepts" in row or "sentences" in row)
    if not isinstance(text, str) and not does_without_text:
        raise UserError(f"{where} has no string as its {field_names.text}")

    photos = _parse_strings(row, field_names.photos, where)
    concepts = _parse_strings(row, "concepts", where)
    candidates = _parse_strings(row, "candidates", where)
    sentences = _parse_strings(row, "sentences", where)
    if not isinstance(row.get("caption_photos", 0), int):
        raise UserError(f"{where} has no whole number as its caption_photos")
    if text is None and sentences is not None:
        text = " ".join(sentences)

    story_fields = (field_names.text, "sentences")
    return Told(
        album_id=as_id(row.get("album_id", row.get("story_id"))),
        text=None if text is None else cleaned(text, where),
        photos=photos,
        concepts=concepts,
        candidates=candidates,
        caption_photos=row.get("caption_photos"),
        sentences=sentences,
        persona=str(row["persona"]) if row.get("persona") else None,
        story_id=as_id(row["story_id"]) if "story_id" in row else None,
        other_texts=tuple(field for field, value in row.items() if field not in story_fields and _is_prose(value)),
    )


def _parse_strings(row: Record, field: str, where: str) -> tuple[str, ...] | None:
    """Returns the items of a field that is a list, or a list for each photo; or None if the row lacks the field."""
    if field not in row:
        return None
    if not isinstance(row[field], list):
        raise UserError(f"{where} has no list as its {field}")
    items = []
    for entry in row[field]:
        items.extend(entry if isinstance(entry, list) else [entry])
    if len(items) > MAX_CHARACTERS:
        raise UserError(f"{where} has {len(items):,} {field}, which is past the limit of {MAX_CHARACTERS:,}")
    return tuple(cleaned(as_id(item), where) for item in items)
