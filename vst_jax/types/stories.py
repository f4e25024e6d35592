"""Plain records: a story, and what a model made of its photos."""

import dataclasses
import os

import numpy as np
from jaxtyping import Float

from vst_jax.concepts.plan import Maps
from vst_jax.data import batches
from vst_jax.photos.reading import Photo


@dataclasses.dataclass(frozen=True)
class Seen:
    """An album as a model saw it: all that telling it again needs."""

    photos: list[Photo]
    features: Float[np.ndarray, "photos features"]  # The backbone's, centred.
    siglip: Float[np.ndarray, "photos width"]
    shown: list[int]  # The places of the photos that show something. Plans and maps are of these alone.

    @property
    def windows(self) -> list[tuple[list[int], list[int]]]:
        """The shown photos in windows of at most five: each window's places in the album, and their roles."""
        windows = batches.windows(len(self.shown)) if self.shown else []
        return [([self.shown[place] for place in places], roles) for places, roles in windows]


@dataclasses.dataclass(frozen=True)
class StoryRecord:
    """Each list has an entry for each photo."""

    sentences: list[str]
    tags: list[list[str]]
    concepts: list[list[str]]
    persona: str | None
    # None for a selector other than MCSM. Past five photos, a list with one record for each window.
    maps: Maps | list[Maps | None] | None = dataclasses.field(repr=False, compare=False)
    seen: Seen = dataclasses.field(repr=False, compare=False)
    excluded: list[str] = dataclasses.field(repr=False, compare=False)  # What the user kept out, in all its forms.

    @property
    def photos(self) -> list[str | None]:
        """None for a photo that was given as an image or an array."""
        return [os.fspath(photo) if isinstance(photo, str | os.PathLike) else None for photo in self.seen.photos]

    @property
    def windows(self) -> list[Maps]:
        """The maps as a list, however long the album; empty if the selector has none."""
        return [maps for maps in (self.maps if isinstance(self.maps, list) else [self.maps]) if maps]

    @property
    def text(self) -> str:
        return " ".join(self.sentences)

    def __str__(self) -> str:
        return self.text


@dataclasses.dataclass(frozen=True)
class Origin:
    """How a candidate came in."""

    photo: int
    word: str
    seed: str  # The tag whose edge to it is strongest; itself, if it is a tag.
    strength: float


@dataclasses.dataclass(frozen=True)
class Reasons:
    """What lies behind a window's maps. The GAT's node `photo * (K + 1)` is a photo, and its candidates follow it."""

    maps: Maps
    origins: list[Origin]
    attention: Float[np.ndarray, "layers heads nodes nodes"]  # How much each row's node draws on each column's.
