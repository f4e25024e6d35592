"""A finished story, and what a model made of its photos."""

import dataclasses
import os
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from vst_jax.photos.reading import Photo
from vst_jax.types.options import Concepts
from vst_jax.types.plans import Maps
from vst_jax.types.windows import Span, split_album

_SAVED = """
    photos sentences text tags concepts persona strength title captions occasion about included excluded left_out
""".split()


@dataclasses.dataclass(frozen=True)
class Chapter:
    """A part of a story that covers several days, which is mostly one of them."""

    title: str
    first_photo: int  # The photos are numbered from 1.
    occasion: str = ""  # What its own photos seem to be of.


@dataclasses.dataclass(frozen=True)
class Seen:
    """An album as a model saw it, which is all that telling it again needs."""

    photos: list[Photo]
    features: Float[np.ndarray, "photos features"]  # The backbone's features, centred.
    siglip: Float[np.ndarray, "photos width"]  # SigLIP's features, centred, which the tags come from.
    shown: list[int]  # The places of the photos that show something. Plans and maps are of these alone.
    captions: list[str] = dataclasses.field(default_factory=list)  # One for each photo, if the model has a captioner.
    occasion: str = ""  # What the photos seem to be of, such as "a wedding", if the model has learned occasions.
    chapters: list[Chapter] = dataclasses.field(default_factory=list)  # A story of one day has none.
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)  # Why its folder's other photos are not told.
    lead_in: bool = False  # Whether each later window is written with the photo before it.

    @property
    def spans(self) -> list[Span]:
        """The photos of each window that the album is told in. Blank photos are in none."""
        return split_album(self.shown, [chapter.first_photo - 1 for chapter in self.chapters], self.lead_in)

    def occasion_at(self, place: int) -> str:
        """Returns the occasion of the chapter that a photo is in, or else that of the whole album."""
        begun = [chapter for chapter in self.chapters if chapter.first_photo - 1 <= place]
        return begun[-1].occasion if begun else self.occasion

    def by_photo[Value](self, values: Sequence[Value], blank: Value) -> list[Value]:
        """Returns a value for every photo, given one for each that shows something."""
        by_place = dict(zip(self.shown, values, strict=True))
        return [by_place.get(place, blank) for place in range(len(self.photos))]


@dataclasses.dataclass(frozen=True)
class StoryRecord:
    """A story and the reasons for it. Each of the first three lists has an entry for each photo."""

    sentences: list[str]
    tags: Concepts
    concepts: Concepts
    persona: str | None
    title: str | None  # This is None for a model that writes no titles.
    about: str  # The user's note, or "".
    # This is None for a selector other than MCSM. Past five photos, it is a list with one record for each window.
    maps: Maps | list[Maps | None] | None = dataclasses.field(repr=False, compare=False)
    seen: Seen = dataclasses.field(repr=False, compare=False)
    excluded: list[str] = dataclasses.field(repr=False, compare=False)  # What the user kept out, in all its forms.
    included: list[str] = dataclasses.field(default_factory=list, repr=False, compare=False)  # What the user put in.
    strength: float | None = dataclasses.field(default=None, repr=False, compare=False)  # That of the voice, if given.

    @property
    def photos(self) -> list[str | None]:
        """The photos' paths, with None for one that was given as an image or an array."""
        return [os.fspath(photo) if isinstance(photo, str | os.PathLike) else None for photo in self.seen.photos]

    @property
    def captions(self) -> list[str]:
        """What the captioner saw in each photo. The list is empty for a model that has none."""
        return self.seen.captions

    @property
    def occasion(self) -> str | None:
        """What the model took the photos to be of, such as "a wedding". The writer reads this unless it has a note."""
        return self.seen.occasion or None

    @property
    def chapters(self) -> list[Chapter]:
        """The story's chapters, if its folder covers several days."""
        return self.seen.chapters

    @property
    def headings(self) -> list[str]:
        """For each photo, the title of the chapter that it begins, or ""."""
        titles = {chapter.first_photo: chapter.title for chapter in self.chapters}
        return [titles.get(number, "") for number in range(1, len(self.sentences) + 1)]

    @property
    def left_out(self) -> dict[str, str]:
        """The paths of the folder's photos that are not in the story, each with the reason."""
        return self.seen.left_out

    @property
    def window_maps(self) -> list[Maps]:
        """The maps as a list, however long the album is. It is empty if the selector makes no maps."""
        all_maps = self.maps if isinstance(self.maps, list) else [self.maps]
        return [maps for maps in all_maps if maps]

    @property
    def text(self) -> str:
        """The passages, joined by spaces."""
        return " ".join(self.sentences)

    def to_dict(self) -> dict[str, object]:
        """Returns the story in the form that `vst tell --json` prints, and that `Storyteller.reopen` takes."""
        chapters = [dataclasses.asdict(chapter) for chapter in self.chapters]
        return {name: getattr(self, name) for name in _SAVED} | {"chapters": chapters}

    def __str__(self) -> str:
        return self.text


@dataclasses.dataclass(frozen=True)
class Origin:
    """How a word became one of a photo's candidates."""

    photo: int
    word: str
    seed: str  # The seed concept, or tag, whose edge to the word is strongest. A tag is its own.
    strength: float


@dataclasses.dataclass(frozen=True)
class Reasons:
    """What lies behind a window's maps. The GAT's node `photo * (K + 1)` is a photo, and its candidates follow it."""

    maps: Maps
    origins: list[Origin]
    attention: Float[np.ndarray, "layers heads gat_nodes gat_nodes"]  # How much each row draws on each column.
