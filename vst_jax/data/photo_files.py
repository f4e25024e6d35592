"""Finds a corpus's photos and feature arrays, which are named by their ids, at any depth below a folder."""

import collections
import filecmp
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from vst_jax.errors import UserError
from vst_jax.photos.looks import look_alike
from vst_jax.photos.reading import SUFFIXES, open_photo, opened
from vst_jax.storage.files import PathLike, sampled_digest

_THUMBNAIL_RATIO = 4  # A file with this many times fewer pixels than another of the same id is its thumbnail.
_MIN_NOTICE_IDS = 3  # The same bytes under this many ids are no photo.
_TRIAL_SIDE = 32  # A photo is decoded this small to see whether it can be.
_log = logging.getLogger(__name__)


def find_photos(folder: PathLike, wanted: Callable[[str], bool]) -> dict[str, Path]:
    """Returns the file of each wanted id: of several, the largest that opens. Different photos are refused."""
    return {photo: _best_file(photo, paths) for photo, paths in _files_by_id(folder, SUFFIXES, wanted).items()}


def any_photos(folder: PathLike, wanted: Callable[[str], bool]) -> dict[str, Path]:
    """Returns one photo for each wanted name, where any will do, as for the mean photo."""
    return {name: paths[-1] for name, paths in _files_by_id(folder, SUFFIXES, wanted).items()}


def find_arrays(folder: PathLike, wanted: Callable[[str], bool]) -> dict[str, Path]:
    """Returns the `.npy` file of each wanted id."""
    paths_by_id = _files_by_id(folder, frozenset({".npy"}), wanted)
    for photo, (first, *others) in paths_by_id.items():
        for other in others:
            if not _same_bytes(first, other):
                raise _clash(photo, first, other)
    return {photo: paths[0] for photo, paths in paths_by_id.items()}


def without_notices(files: Mapping[str, Path]) -> dict[str, Path]:
    """Leaves out Flickr's "photo unavailable" picture, which a download saves in the place of every deleted photo."""
    photos_by_digest = collections.defaultdict(list)
    for photo, path in files.items():
        if path.is_file() and path.stat().st_size:
            photos_by_digest[sampled_digest(path)].append(photo)

    notices: set[str] = set()
    for photos in photos_by_digest.values():
        if len(photos) < _MIN_NOTICE_IDS:
            continue
        first_file = files[photos[0]]
        identical = [photo for photo in photos if _same_bytes(first_file, files[photo])]
        if len(identical) >= _MIN_NOTICE_IDS:
            _log.warning(
                "%s: %d ids have these same bytes, so it is taken for a notice, and their photos as missing.",
                first_file,
                len(identical),
            )
            notices.update(identical)
    return {photo: path for photo, path in files.items() if photo not in notices}


def _same_bytes(one: Path, other: Path) -> bool:
    return filecmp.cmp(one, other, shallow=False)


def _files_by_id(folder: PathLike, suffixes: frozenset[str], wanted: Callable[[str], bool]) -> dict[str, list[Path]]:
    """Returns all the files of each wanted id that have one of the suffixes, sorted by path."""
    if not Path(folder).is_dir():
        raise UserError(f"{folder}: no such folder")
    paths = (Path(root, name) for root, _, names in os.walk(folder, followlinks=True) for name in names)
    paths_by_id = collections.defaultdict(list)
    for path in sorted(paths):
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and wanted(path.stem):
            paths_by_id[path.stem].append(path)
    return paths_by_id


def _clash(photo: str, one: Path, other: Path) -> UserError:
    return UserError(f"{one} and {other} differ, and both are of photo {photo}; remove one, or name a narrower folder")


def _pixel_count(path: Path) -> int:
    """Returns the number of a photo's pixels, or zero if it does not decode."""
    try:
        open_photo(path, _TRIAL_SIDE)
        with opened(path) as image:
            return image.width * image.height
    except UserError:
        return 0


def _best_file(photo: str, paths: list[Path]) -> Path:
    """Returns the largest of a photo's files, and refuses another that is no thumbnail and shows something else."""
    if len(paths) == 1:
        return paths[0]
    pixel_counts = {path: _pixel_count(path) for path in paths}

    def size(path: Path) -> tuple[int, int]:
        byte_count = path.stat().st_size if pixel_counts[path] else 0
        return pixel_counts[path], byte_count

    best, *others = sorted(paths, key=size, reverse=True)
    for other in others:
        is_thumbnail = pixel_counts[other] * _THUMBNAIL_RATIO <= pixel_counts[best]
        if not (is_thumbnail or _same_bytes(best, other) or look_alike(best, other)):
            raise _clash(photo, best, other)
    return best
