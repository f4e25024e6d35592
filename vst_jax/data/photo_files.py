"""Finds a corpus's photos and feature arrays, which are named by their ids, at any depth below a folder."""

import collections
import filecmp
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from vst_jax.errors import UserError
from vst_jax.photos.reading import SUFFIXES, look_alike, open_photo, opened
from vst_jax.storage.files import PathLike, sampled_digest

_THUMBNAIL = 4  # A file with so many times fewer pixels than another of the same id is its thumbnail.
_NOTICE = 3  # The same bytes under so many ids are no photo.


def find_photos(folder: PathLike, wanted: Callable[[str], bool]) -> dict[str, Path]:
    """Returns the file of each wanted id: of several, the largest that opens. Different photos are refused."""
    return {photo: _best(photo, paths) for photo, paths in _by_id(folder, SUFFIXES, wanted).items()}


def any_photos(folder: PathLike, wanted: Callable[[str], bool]) -> dict[str, Path]:
    """Returns one photo for each wanted name, where any will do, as for the mean photo."""
    return {name: paths[-1] for name, paths in _by_id(folder, SUFFIXES, wanted).items()}


def find_arrays(folder: PathLike, wanted: Callable[[str], bool]) -> dict[str, Path]:
    """Returns the `.npy` file of each wanted id."""
    found = _by_id(folder, frozenset({".npy"}), wanted)
    for photo, (first, *others) in found.items():
        for other in others:
            if not filecmp.cmp(first, other, shallow=False):
                raise _clash(photo, first, other)
    return {photo: paths[0] for photo, paths in found.items()}


def without_notices(files: Mapping[str, Path]) -> dict[str, Path]:
    """Leaves out Flickr's "photo unavailable" picture, which a download saves in the place of every deleted photo."""
    alike = collections.defaultdict(list)
    for photo, path in files.items():
        if path.is_file() and path.stat().st_size:
            alike[sampled_digest(path)].append(photo)
    notices: set[str] = set()
    for photos in (photos for photos in alike.values() if len(photos) >= _NOTICE):
        same = [photo for photo in photos if filecmp.cmp(files[photos[0]], files[photo], shallow=False)]
        if len(same) >= _NOTICE:
            message = "%s: %d ids have these same bytes, so it is taken for a notice, and their photos as missing."
            logging.getLogger(__name__).warning(message, files[same[0]], len(same))
            notices.update(same)
    return {photo: path for photo, path in files.items() if photo not in notices}


def _by_id(folder: PathLike, suffixes: frozenset[str], wanted: Callable[[str], bool]) -> dict[str, list[Path]]:
    if not Path(folder).is_dir():
        raise UserError(f"{folder}: no such folder")
    paths = (Path(root, name) for root, _, names in os.walk(folder, followlinks=True) for name in names)
    found = collections.defaultdict(list)
    for path in sorted(paths):
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and wanted(path.stem):
            found[path.stem].append(path)
    return found


def _clash(photo: str, one: Path, other: Path) -> UserError:
    return UserError(f"{one} and {other} differ, and both are of photo {photo}; remove one, or name a narrower folder")


def _pixel_count(path: Path) -> int:
    """Is zero for a file that does not decode."""
    try:
        open_photo(path, 32)
        with opened(path) as image:
            return image.width * image.height
    except UserError:
        return 0


def _best(photo: str, paths: list[Path]) -> Path:
    if len(paths) == 1:
        return paths[0]
    pixels = {path: _pixel_count(path) for path in paths}
    best, *others = sorted(paths, key=lambda path: (-pixels[path], -(pixels[path] and path.stat().st_size)))
    for other in (path for path in others if pixels[path] * _THUMBNAIL > pixels[best]):
        if not (filecmp.cmp(best, other, shallow=False) or look_alike(best, other)):
            raise _clash(photo, best, other)
    return best
