"""The window: up to five consecutive photos, which a model plans and writes for at once."""

import dataclasses
import enum
import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from flax import struct
from jaxtyping import Bool, Float, Int

from vst_jax.config import WINDOW
from vst_jax.types.trees import AnyArray


class Role(enum.IntEnum):
    """A passage's place in its whole story, which may be longer than its window."""

    OPENS = 0
    GOES_ON = 1
    CLOSES = 2
    ALONE = 3
    CHAT = 4  # An utterance of Image-Chat, which is part of no story.


OPENING_ROLES = (Role.OPENS, Role.ALONE)


class Span(NamedTuple):
    """The photos of an album that make up one window."""

    places: list[int]
    roles: list[int]


def split_album(places: Sequence[int], chapter_starts: Sequence[int] = (), lead_in: bool = False) -> list[Span]:
    """Divides the photos at these places of an album into even windows of at most five, each within one chapter.

    With `lead_in`, each window but the first leaves room for one more photo.
    """
    count = len(places)
    if not count:
        return []
    roles = np.array([Role.ALONE] if count == 1 else [Role.OPENS, *[Role.GOES_ON] * (count - 2), Role.CLOSES])
    chapters = [part for part in np.split(np.arange(count), np.searchsorted(places, chapter_starts)) if len(part)]
    parts: list[np.ndarray] = []
    for chapter in chapters:
        extra_room = lead_in and not parts  # The story's first window has no lead-in.
        parts += np.array_split(chapter, max(math.ceil((len(chapter) - extra_room) / (WINDOW - lead_in)), 1))
    return [Span(np.array(places)[part].tolist(), roles[part].tolist()) for part in parts]


def pad_photos(rows: np.ndarray) -> np.ndarray:
    """Pads an array with a row for each photo to five rows. Integers are padded with -1, and the rest with zeros."""
    padded = np.full((WINDOW, *rows.shape[1:]), -1 if rows.dtype.kind == "i" else 0, rows.dtype)
    padded[: len(rows)] = rows
    return padded


def stack_photos(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stacks one array of each of several windows, each padded to five photos."""
    return np.stack([pad_photos(rows) for rows in arrays])


@dataclasses.dataclass(frozen=True)
class Window:
    """Up to five photos as a model sees them. Words are ids in the lexicon, and rows of them are padded with -1."""

    features: Float[np.ndarray, "photos features"]  # The backbone's features, centred and of unit length.
    roles: Int[np.ndarray, " photos"]
    tags: Int[np.ndarray, "photos tags"]  # The words that each photo shows, best first.
    candidates: Int[np.ndarray, "photos K"]  # The tags, and then the concepts that the graph brings in for them.
    ties: Float[np.ndarray, "photos K"]  # How strongly the tags call for each candidate.
    captions: tuple[str, ...] = ()  # A sentence about each photo, if there are any.

    def __len__(self) -> int:
        return len(self.features)

    @property
    def opens_story(self) -> bool:
        """Whether its first photo is the first of the whole story."""
        return self.roles[0] in OPENING_ROLES

    def take(self, places: Sequence[int]) -> "Window":
        """Returns the window of the photos at these places."""
        rows = list(places)
        captions = tuple(self.captions[row] for row in rows) if self.captions else ()
        return Window(
            self.features[rows], self.roles[rows], self.tags[rows], self.candidates[rows], self.ties[rows], captions
        )

    def followed_by(self, other: "Window") -> "Window":
        """Returns the window of these photos and then another's."""
        names = ("features", "roles", "tags", "candidates", "ties")
        arrays = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names}
        return Window(**arrays, captions=self.captions + other.captions)

    def derive_seed(self, seed: int, first_place: int = 0) -> int:
        """Returns a random seed for this window, which does not depend on the batch that it is in.

        With the user's seed alone, all stories would share their draws and begin alike. The place of the window's
        first photo in its album keeps two like windows of one album apart.
        """
        identity = np.append(pad_photos(self.tags[:, 0]), first_place)
        return zlib.crc32(identity.astype(np.int32).tobytes(), seed)


class WindowBatch(struct.PyTreeNode):
    """Windows as the device takes them: stacked, and each padded to five photos."""

    features: Float[AnyArray, "batch photos features"]
    photo_mask: Bool[AnyArray, "batch photos"]  # It marks the photos that are no padding.
    roles: Int[AnyArray, "batch photos"]
    tags: Int[AnyArray, "batch photos tags"]
    candidates: Int[AnyArray, "batch photos K"]
    ties: Float[AnyArray, "batch photos K"]

    @classmethod
    def stack(cls, windows: Sequence[Window]) -> Self:
        """Returns the batch of these windows."""
        return cls(
            features=stack_photos([window.features for window in windows]),
            photo_mask=np.arange(WINDOW) < np.array([[len(window)] for window in windows]),
            roles=stack_photos([window.roles for window in windows]),
            tags=stack_photos([window.tags for window in windows]),
            candidates=stack_photos([window.candidates for window in windows]),
            ties=stack_photos([window.ties for window in windows]),
        )
