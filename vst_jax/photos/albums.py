"""Decides which files are photos, and in what order an album has them."""

import itertools
import logging
import os
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeGuard, cast

import numpy as np
from PIL import Image

from vst_jax.errors import UserError, some_of
from vst_jax.photos.capture_time import capture_times
from vst_jax.photos.reading import SUFFIXES, Photo, opened
from vst_jax.photos.shots import one_for_each_shot
from vst_jax.storage.files import PathLike

Album = PathLike | Iterable[Photo]
MAX_PHOTOS = 50
_MAX_FILES = 4 * MAX_PHOTOS  # A shot may be there in two formats, each also edited.
_SIDECARS = frozenset(".aae .db .ini .json .thm .xmp".split())  # These are passed over silently.
_log = logging.getLogger(__name__)


def natural(name: str) -> list[str | int]:
    """Returns a key that sorts 2 before 10."""
    parts = re.split(r"(\d{1,99})", name.lower())  # Text and digits take turns.
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def is_folder(item: object) -> TypeGuard[PathLike]:
    """Says whether an item of an album is the path of a folder."""
    return isinstance(item, str | os.PathLike) and Path(item).is_dir()


def typed_path(text: str, in_file: PathLike) -> Path:
    """Returns a path that a user typed into a file, on any system. It is relative to that file, or starts with `~`."""
    # `Path.expanduser` would raise for `~IMG.jpg`, since no user has that name.
    return Path(in_file).parent / os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111


def list_album(album: Album) -> list[Photo]:
    """Returns an album's photos in the order given.

    A folder stands for its photos, in capture order or else by name.
    """
    items = _items_of(album)
    folders = [item for item in items if is_folder(item)]
    if len(folders) > 1:
        raise UserError(f"{folders[0]} and {folders[1]} are two albums; tell each by itself, or name their photos")

    photos: list[Photo] = []
    for item in items:
        if is_folder(item):
            photos.extend(_photos_in(Path(item)))
        else:
            photos.append(item)
    if not 1 <= len(photos) <= MAX_PHOTOS:
        raise UserError(f"a story takes 1 to {MAX_PHOTOS} photos, not {'more' if photos else 'none'}")
    for photo in photos:
        if isinstance(photo, str | os.PathLike):
            with opened(photo):  # This reads only the header, so a wrong name is found before any long work.
                pass
    return photos


def _items_of(album: Album) -> list[Photo]:
    """Returns an album's photos and folders. It stops at one too many, since an iterable may be endless."""
    is_one_array = isinstance(album, np.ndarray) and album.ndim < 4
    if is_one_array or isinstance(album, str | bytes | Image.Image) or not isinstance(album, Iterable):
        return [cast(Photo, album)]
    return list(itertools.islice(album, MAX_PHOTOS + 1))


def _photos_in(folder: Path) -> list[Path]:
    """Returns one file for each shot in a folder, in order, and logs what it passes over."""
    files = [path for path in folder.iterdir() if not path.name.startswith(".") and not path.is_dir()]
    files.sort(key=_name_order)
    photos, passed_over = _pick_out_photos(folder, files)
    times = capture_times(photos, files)
    shots = one_for_each_shot(photos, times)
    if len(shots) > MAX_PHOTOS:
        raise _too_many_photos(folder)

    if passed_over:
        _log.warning("Passed over, as no photos that can be read or as raw files and backups: %s", some_of(passed_over))
    copies = [path.name for path in photos if path not in shots]
    if copies:
        _log.warning("Passed over, since another file is of the same shot: %s", some_of(copies))

    by_original_name = sorted(shots, key=lambda shot: _name_order(shots[shot][0]))
    return _in_capture_order(folder, by_original_name, _shot_times(shots, times))


def _pick_out_photos(folder: Path, files: list[Path]) -> tuple[list[Path], list[str]]:
    """Returns the photos among a folder's files, and the names of the other files that are no sidecars."""
    non_sidecars = [path for path in files if path.suffix.lower() not in _SIDECARS]
    photo_stems = {path.stem for path in files if path.suffix.lower() in SUFFIXES}
    photos = []
    passed_over = []
    for path in non_sidecars:
        if _is_photo(path, photo_stems):
            photos.append(path)
        else:
            passed_over.append(path.name)
        if len(photos) > _MAX_FILES:
            raise _too_many_photos(folder)
    if not photos:
        only = f", only {some_of(passed_over)}" if passed_over else ""
        raise UserError(f"{folder}: this folder holds no photos{only}")
    return photos, passed_over


def _too_many_photos(folder: Path) -> UserError:
    return UserError(f"{folder}: this folder holds more than {MAX_PHOTOS} photos")


def _shot_times(shots: Mapping[Path, list[Path]], times: Mapping[Path, datetime]) -> dict[Path, datetime]:
    """Gives each shot the time of its original if it can, since an edit may have lost the time or changed it."""
    shot_times = {}
    for shot, files in shots.items():
        file_times = [times[path] for path in files if path in times]
        if file_times:
            shot_times[shot] = file_times[0]
    return shot_times


def _name_order(path: Path) -> tuple[list[str | int], str]:
    """Returns a key to sort by name. The suffix is left out, or `X (1).jpeg` would come before `X.jpeg`."""
    return natural(path.stem), path.name


def _is_photo(path: Path, photo_stems: set[str]) -> bool:
    """Says whether a file is a photo.

    A file with a photo's suffix is one, and so must open. Any other is one if it opens, with two exceptions.
    One that is named after a photo is its raw file or its backup. And a TIFF under another suffix is a raw file, of
    which Pillow would read the thumbnail.
    """
    if path.suffix.lower() in SUFFIXES:
        return True
    if any(path.name[: dot.start()] in photo_stems for dot in re.finditer(r"\.", path.name)):
        return False
    try:
        with opened(path) as image:
            return image.format != "TIFF" or not path.suffix
    except UserError:
        return False


def _in_capture_order(folder: Path, by_name: list[Path], times: Mapping[Path, datetime]) -> list[Path]:
    """Sorts the photos by their times. One with no time follows the photo that it follows by name."""
    untimed = [path.name for path in by_name if path not in times]
    if not times:
        _log.info("%s: in name order, since no photo has a capture time.", folder)
    elif untimed:
        _log.info("%s: in capture order; placed by name, for want of a time: %s", folder, some_of(untimed))
    else:
        _log.info("%s: in capture order.", folder)

    sort_times = {}
    previous_time = datetime.min.replace(tzinfo=UTC)
    for path in by_name:
        sort_times[path] = times.get(path, previous_time)
        previous_time = sort_times[path]
    return sorted(by_name, key=lambda path: sort_times[path])
