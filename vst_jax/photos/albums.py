"""Checks what a user gives as an album: photos, a folder, or both."""

import dataclasses
import itertools
import os
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import TypeGuard, cast

import numpy as np
from PIL import Image

from vst_jax.errors import UserError
from vst_jax.photos.folders import MAX_PHOTOS, Folder, read_folder
from vst_jax.photos.reading import Photo, opened
from vst_jax.storage.files import PathLike

Album = PathLike | Iterable[Photo | Folder]


@dataclasses.dataclass(frozen=True)
class Picked:
    """The photos that a story is to be told for, in order, and those of their folder that it is not."""

    photos: list[Photo]
    # All the folder's photos in its own order, by path, each with its day if that is known.
    days: dict[str, date | None] = dataclasses.field(default_factory=dict)
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)  # The reason for each of the others, by path.


def is_folder(item: object) -> TypeGuard[PathLike]:
    """Says whether an item of an album is the path of a folder."""
    return isinstance(item, str | os.PathLike) and Path(item).is_dir()


def typed_path(text: str, in_file: PathLike) -> Path:
    """Returns a path that a user typed into a file, on any system. It is relative to that file, or starts with `~`."""
    # `Path.expanduser` would raise for `~IMG.jpg`, since no user has that name.
    return Path(in_file).parent / os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111


def list_album(album: Album) -> list[Photo | Folder]:
    """Returns an album's photos in the order given, with any folder among them read. Nothing is decoded yet."""
    items = _items_of(album)
    folders = [item for item in items if is_folder(item)]
    if len(folders) > 1:
        raise UserError(f"{folders[0]} and {folders[1]} are two albums; tell each by itself, or name their photos")
    if not items:
        raise UserError(f"a story takes 1 to {MAX_PHOTOS} photos, not none")
    if len(items) > MAX_PHOTOS:
        raise UserError(f"a story takes 1 to {MAX_PHOTOS} photos, not more; name their folder to have some picked")
    for item in items:
        if isinstance(item, str | os.PathLike) and not is_folder(item):
            with opened(item):  # This reads only the header, so a wrong name is found before any long work.
                pass
    return [read_folder(Path(item)) if is_folder(item) else item for item in items]


def _items_of(album: Album) -> list[Photo | Folder]:
    """Returns an album's photos and folders. It stops at one too many, since an iterable may be endless."""
    is_one_array = isinstance(album, np.ndarray) and album.ndim < 4
    if is_one_array or isinstance(album, str | bytes | Image.Image) or not isinstance(album, Iterable):
        return [cast(Photo, album)]
    return list(itertools.islice(album, MAX_PHOTOS + 1))
