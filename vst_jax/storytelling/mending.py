"""Reads what a user wants changed in a story that is otherwise to stay, and reads a story that was saved."""

import collections
import dataclasses
import logging
import os
from collections.abc import Iterable, Mapping, Sized
from pathlib import Path
from typing import Annotated, Self

import pydantic

from vst_jax.config.settings import parse, parse_number
from vst_jax.errors import UserError
from vst_jax.photos.albums import Album, list_album
from vst_jax.photos.folders import Folder
from vst_jax.photos.reading import Photo
from vst_jax.storage.files import PathLike
from vst_jax.storytelling.steering import parse_plan
from vst_jax.text import prose
from vst_jax.types.drafts import Passages
from vst_jax.types.options import Concepts
from vst_jax.types.stories import Chapter, StoryRecord

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Mending:
    """The passages of an album that stay, and those that are to be replaced. Each list has "" for the others."""

    kept: Passages
    rejected: Passages
    title: str
    included: Concepts  # The phrases that the user put into each passage before.

    @classmethod
    def parse(cls, story: StoryRecord, redo: Iterable[int], typed: Mapping[int, str]) -> Self:
        """Checks the numbers of the passages to write again, and the passages that the user typed, by their numbers."""
        if not isinstance(redo, Iterable) or isinstance(redo, str):
            raise UserError(f"redo takes a list of photos' numbers, such as [3], and not {redo!r}")
        if not isinstance(typed, Mapping):
            raise UserError(f'typed takes passages by number, such as {{3: "We won."}}, and not {typed!r}')
        kept = list(story.sentences)
        rejected = [""] * len(kept)
        for number, text in typed.items():
            if not isinstance(text, str) or not text.strip():
                raise UserError(f"typed: passage {number} must be a text, and not {text!r}")
            kept[_place(number, len(kept), "typed")] = prose.cleaned(text, "typed")
        for number in redo:
            place = _place(number, len(kept), "redo")
            if number in typed:
                raise UserError(f"passage {number} is both typed and to be redone")
            if place not in story.seen.shown:
                raise UserError(f"redo: photo {number} shows nothing, so its passage can only be typed")
            kept[place] = ""
            rejected[place] = story.sentences[place]
        included = [[phrase for phrase in words if phrase in story.included] for words in story.concepts]
        return cls(kept, rejected, story.title or "", included)


def _place(number: int, photo_count: int, name: str) -> int:
    """Returns the place of the photo that has a number, from 1."""
    number = parse_number(int, number, name)
    if not 1 <= number <= photo_count:
        raise UserError(f"{name}: {number} names no photo; they are numbered from 1 to {photo_count}")
    return number - 1


class SavedStory(pydantic.BaseModel):
    """What `Story.to_dict` gave, which its user may have edited since."""

    photos: list[str | None]
    sentences: list[Annotated[str, pydantic.StringConstraints(pattern=r"\S")]]
    concepts: Concepts
    text: str | None = None
    persona: str | None = None
    title: str | None = None
    strength: float | None = None
    occasion: str | None = None
    about: str = ""
    included: list[str] = []
    excluded: list[str] = []
    captions: list[str] = []
    chapters: list[Chapter] = []
    left_out: dict[str, str] = {}

    @classmethod
    def read(cls, values: object, source: str) -> Self:
        """Returns a saved story, or refuses it by the name of its source."""
        saved: Self = parse(cls, values, source)
        lists: list[Sized] = [saved.sentences, saved.concepts, saved.captions or saved.photos]
        if any(len(entries) != len(saved.photos) for entries in lists):
            raise UserError(f"{source}: needs one entry for each photo in sentences, concepts and any captions")
        firsts = [chapter.first_photo for chapter in saved.chapters]
        if firsts != sorted(set(firsts).intersection(range(1, len(saved.photos) + 1))):
            raise UserError(f"{source}: its chapters' first_photo must rise, within 1 to {len(saved.photos)}")
        saved.chapters = [
            Chapter(prose.cleaned(chapter.title, source), chapter.first_photo, prose.cleaned(chapter.occasion, source))
            for chapter in saved.chapters
        ]
        if saved.text not in (None, " ".join(saved.sentences)):
            _log.warning('%s: its "sentences" are used, and its "text", which differs from them, is not.', source)
        saved.concepts = parse_plan(saved.concepts)
        return saved

    def album(self, photos: Album | None, source: str) -> list[Photo]:
        """Returns its own photos. Among those that are given, it finds them by name, or else takes all in order."""
        paths = list(filter(None, self.photos))
        if photos is None and len(paths) < len(self.photos):
            raise UserError(f"{source}: names no file for some of its photos, so give them again")
        items = list_album(paths if photos is None else photos)
        given = [photo for item in items for photo in (item.shots if isinstance(item, Folder) else [item])]
        by_name = collections.defaultdict(list)
        for photo in given:
            if isinstance(photo, str | os.PathLike):
                by_name[Path(photo).name].append(photo)
        found: list[Photo] = [_likest(path, by_name[Path(path).name]) for path in paths if Path(path).name in by_name]
        if photos is not None and len(set(map(str, found))) == len(self.photos):
            return found
        if len(given) != len(self.photos):
            raise UserError(f"{source}: is of {len(self.photos)} photos, and {len(given)} were given")
        return given


def _likest(saved: str, namesakes: list[PathLike]) -> PathLike:
    """Returns the file whose folders end most like those of a saved path, since subfolders may repeat a name."""

    def matches(path: PathLike) -> list[bool]:
        return [one == other for one, other in zip(Path(path).parts[::-1], Path(saved).parts[::-1], strict=False)]

    return max(namesakes, key=matches)
