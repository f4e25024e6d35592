"""Which files are photos, and in what order an album has them."""

import itertools
import logging
import os
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path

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
_SIDECARS = frozenset(".aae .db .ini .json .thm .xmp".split())  # Passed over without a word.
_log = logging.getLogger(__name__)


def natural(name: str) -> list[str | int]:
    """A key that sorts 2 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,99})", name.lower()))]


def is_folder(item: object) -> bool:
    return isinstance(item, str | os.PathLike) and Path(item).is_dir()


def list_album(album: Album) -> list[Photo]:
    """An album's photos in the order given. A folder stands for its photos, in capture order or else by name."""
    one_array = isinstance(album, np.ndarray) and album.ndim < 4
    single = one_array or isinstance(album, str | bytes | Image.Image) or not isinstance(album, Iterable)
    items = [album] if single else list(itertools.islice(album, MAX_PHOTOS + 1))  # type: ignore[arg-type]
    if len(folders := list(filter(is_folder, items))) > 1:
        raise UserError(f"{folders[0]} and {folders[1]} are two albums; tell each by itself, or name their photos")
    photos = [photo for item in items for photo in (_folder(Path(item)) if is_folder(item) else [item])]  # type: ignore[arg-type]
    if not 1 <= len(photos) <= MAX_PHOTOS:
        raise UserError(f"a story takes 1 to {MAX_PHOTOS} photos, not {'more' if photos else 'none'}")
    for photo in photos:
        if isinstance(photo, str | os.PathLike):
            with opened(photo):  # Reads only the header, so a wrong name is found before any long work.
                pass
    return photos  # type: ignore[return-value]


def _folder(folder: Path) -> list[Path]:
    files = [path for path in folder.iterdir() if not path.name.startswith(".") and not path.is_dir()]
    files.sort(key=_name_order)
    others = [path for path in files if path.suffix.lower() not in _SIDECARS]
    stems = {path.stem for path in files if path.suffix.lower() in SUFFIXES}
    paths = list(itertools.islice((path for path in others if _is_photo(path, stems)), _MAX_FILES + 1))
    too_many = UserError(f"{folder}: this folder holds more than {MAX_PHOTOS} photos")
    if len(paths) > _MAX_FILES:
        raise too_many
    passed_over = some_of([path.name for path in others if path not in paths])
    if not paths:
        raise UserError(f"{folder}: this folder holds no photos" + (f", only {passed_over}" if passed_over else ""))
    times = capture_times(paths, files)
    shots = one_for_each_shot(paths, times)
    if len(shots) > MAX_PHOTOS:
        raise too_many
    if passed_over:
        _log.warning("Passed over, as no photos that can be read or as raw files and backups: %s", passed_over)
    if copies := [path.name for path in paths if path not in shots]:
        _log.warning("Passed over, since another file is of the same shot: %s", some_of(copies))
    # An edit may have lost the time or changed it, so the original's counts.
    taken = {shot: times[path] for shot, own in shots.items() for path in reversed(own) if path in times}
    return _in_order(folder, sorted(shots, key=lambda shot: _name_order(shots[shot][0])), taken)


def _name_order(path: Path) -> tuple[list[str | int], str]:
    """The suffix is left out, or `X (1).jpeg` would come before `X.jpeg`."""
    return natural(path.stem), path.name


def _is_photo(path: Path, stems: set[str]) -> bool:
    """A file with a photo's suffix is one, and so must open. Any other is one if it opens, with two exceptions.

    One that is named after a photo is its raw file or its backup. And a TIFF under another suffix is a raw file, of
    which Pillow would read the thumbnail.
    """
    if path.suffix.lower() in SUFFIXES:
        return True
    if any(path.name[: dot.start()] in stems for dot in re.finditer(r"\.", path.name)):
        return False
    try:
        with opened(path) as image:
            return image.format != "TIFF" or not path.suffix
    except UserError:
        return False


def _in_order(folder: Path, by_name: list[Path], times: Mapping[Path, datetime]) -> list[Path]:
    """Sorts the photos by their times. One with no time follows the photo that it follows by name."""
    if not times:
        _log.info("%s: in name order, since no photo has a capture time.", folder)
    elif untimed := [path.name for path in by_name if path not in times]:
        _log.info("%s: in capture order; placed by name, for want of a time: %s", folder, some_of(untimed))
    else:
        _log.info("%s: in capture order.", folder)
    keys, latest = {}, datetime.min.replace(tzinfo=UTC)
    for path in by_name:
        latest = times.get(path, latest)
        keys[path] = latest
    return sorted(by_name, key=keys.__getitem__)
