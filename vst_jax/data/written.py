"""Reads the model-written corpus: stories for VIST's training sequences, with occasions, titles, notes and voices."""

import re
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import pydantic

from vst_jax.config import WINDOW
from vst_jax.config.settings import parse
from vst_jax.data.vist import VistStory
from vst_jax.errors import UserError
from vst_jax.storage.files import PathLike, read_json_values
from vst_jax.text import names, prose, safety, tokenizer, treebank
from vst_jax.types.windows import split_album

_HELD_OUT = 40  # One sequence in this many goes to val.
_WITHHELD = 12  # One story in this many is learned without its occasion, since an album may show none.
_ANY_STAND_IN = re.compile(rf"\b(?:{'|'.join(names.STAND_INS)})\b")


class _Line(pydantic.BaseModel):
    """One line of the corpus."""

    photo_ids: Annotated[list[str], pydantic.Field(min_length=1, max_length=WINDOW)]
    occasion: str | None = None
    voice: str | None
    note: str | None
    title: str
    sentences: list[str]
    captions: list[str] = []  # These imitate a machine's, mistakes included.


def read(source: PathLike, voices: Collection[str]) -> dict[str, list[VistStory]]:
    """Returns the stories of "train" and "val" in a JSON Lines file or a folder of them, with stand-ins for names.

    A story that has no note gets its occasion as one.
    A story is left out if it is in another voice than `voices`, or if it would not pass the filter on stories.
    """
    lines: dict[str, _Line] = {}
    for path in sorted(Path(source).glob("*.jsonl")) if Path(source).is_dir() else [Path(source)]:
        for number, values in enumerate(read_json_values(path), 1):
            line: _Line = parse(_Line, values, f"{path}: story {number}")
            if len(line.sentences) != len(line.photo_ids) or len(line.captions) not in (0, len(line.photo_ids)):
                raise UserError(f"{path}: story {number} needs one sentence, and one caption if any, for each photo")
            lines[f"{path.stem}-{number}"] = line
    if not lines:
        raise UserError(f"--written {source}: holds no stories in .jsonl files")

    texts = (text for line in lines.values() for text in line.sentences)
    common_words = {word for text in texts for word in re.findall(r"[\w'-]+", text) if word == word.lower()}
    stories: dict[str, list[VistStory]] = {"train": [], "val": []}
    for story_id, line in lines.items():
        is_wanted = line.voice is None or line.voice in voices
        if is_wanted and not safety.offends(" ".join([line.title, *line.sentences])):
            # Stories of one sequence are one album, and so stay in one split.
            album = zlib.crc32(line.photo_ids[0].encode())
            story = _story(story_id, f"written-{album:08x}", line, common_words)
            stories["val" if album % _HELD_OUT == 0 else "train"].append(story)
    return stories


def _story(story_id: str, album_id: str, line: _Line, common_words: set[str]) -> VistStory:
    note = prose.cleaned(line.note or "")
    aliases = names.Aliases.of(names.names_in(note, lambda word: word.lower() in common_words))
    passages = [aliases.hide(prose.cleaned(sentence)) for sentence in line.sentences]
    occasion = prose.cleaned(line.occasion or "")
    is_withheld = zlib.crc32(story_id.encode()) % _WITHHELD == 0
    return VistStory(
        story_id=story_id,
        album_id=album_id,
        photo_ids=tuple(line.photo_ids),
        # Concepts are learned from these, and a stand-in must not become one.
        sentences=tuple(" ".join(treebank.tokenise(_ANY_STAND_IN.sub("[male]", text))) for text in passages),
        originals=tuple(passages),
        roles=tuple(split_album(range(len(passages)))[0].roles),
        note=aliases.hide(note) or ("" if is_withheld else occasion),
        title=_in_sentence_case(aliases.hide(prose.cleaned(line.title))),
        voice=line.voice or "",
        captions=tuple(map(prose.cleaned, line.captions)),
        occasion=occasion,
    )


def _in_sentence_case(title: str) -> str:
    """Returns a title with the capitals of a sentence, so that it is written in the same tokens as the story."""

    def keeps_capital(word: str) -> bool:
        return word in names.STAND_INS or word.lower() in names.PROPER_WORDS - {"day", "year"}

    return prose.capitalise("".join(word if keeps_capital(word) else word.lower() for word in tokenizer.pieces(title)))
