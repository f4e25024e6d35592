"""Which files are photos, and in what order an album has them."""

import itertools
import logging
import os
import re
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from vst_jax.data.photos import Photo, opened
from vst_jax.errors import UserError
from vst_jax.files import PathLike

Album = PathLike | Iterable[Photo]
MAX_PHOTOS = 50
SUFFIXES = frozenset(".avif .bmp .gif .heic .heif .jfif .jpe .jpeg .jpg .png .tif .tiff .webp".split())
# Pillow would take these for photos: a video's thumbnail, and the preview in a camera's raw file.
_COMPANIONS = frozenset(".arw .cr2 .cr3 .dng .lrv .mov .mp4 .nef .orf .pef .raf .rw2 .thm".split())


def natural(name: str) -> list[str | int]:
    """A key that sorts 2 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,99})", name.lower()))]


def _is_photo(path: Path) -> bool:
    """A file with a photo's suffix is one, and so must open. Any other is one if it does."""
    if path.name.startswith(".") or path.suffix.lower() in _COMPANIONS or path.is_dir():
        return False
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
        with opened(path):
            return True
    except UserError:
        return False


def _taken(path: Path) -> tuple[datetime, str] | None:
    """The camera's clock, and its offset from UTC if it noted one."""
    with opened(path) as image:
        exif = image.getexif().get_ifd(ExifTags.IFD.Exif)
    tags = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal, ExifTags.Base.OffsetTimeOriginal)
    time, fraction, offset = (str(exif.get(tag, "")).strip("\0 ") for tag in tags)
    try:
        return datetime.strptime(f"{time}.{fraction[:6] or 0}", "%Y:%m:%d %H:%M:%S.%f"), offset
    except ValueError:
        return None


def _folder(folder: PathLike) -> list[Path]:
    paths = list(itertools.islice(filter(_is_photo, Path(folder).iterdir()), MAX_PHOTOS + 1))
    if not 1 <= len(paths) <= MAX_PHOTOS:
        raise UserError(f"{folder}: this folder holds {'more than ' + str(MAX_PHOTOS) if paths else 'no'} photos")
    paths.sort(key=lambda path: (natural(path.name), path.name))
    times = {path: time for path in paths if (time := _taken(path))}
    if untimed := len(paths) - len(times):
        logging.getLogger(__name__).info("%s: in name order, since %d photos have no capture time.", folder, untimed)
        return paths
    logging.getLogger(__name__).info("%s: in capture order.", folder)
    zoned = all(re.fullmatch(r"[+-][01]\d:[0-5]\d", offset) for _, offset in times.values())
    return sorted(paths, key=lambda path: datetime.fromisoformat(times[path][0].isoformat() + times[path][1] * zoned))


def list_album(album: Album) -> list[Photo]:
    """An album's photos in the order given. A folder stands for its photos, in capture order or else by name."""
    one_array = isinstance(album, np.ndarray) and album.ndim < 4
    single = one_array or isinstance(album, str | bytes | os.PathLike | Image.Image)
    items: Iterable[Photo] = [album] if single else album  # type: ignore[list-item, assignment]
    found = (_folder(item) if isinstance(item, str | os.PathLike) and Path(item).is_dir() else [item] for item in items)
    photos: list[Photo] = list(itertools.islice(itertools.chain.from_iterable(found), MAX_PHOTOS + 1))
    if not 1 <= len(photos) <= MAX_PHOTOS:
        raise UserError(f"a story takes 1 to {MAX_PHOTOS} photos, not {'more' if photos else 'none'}")
    for photo in photos:
        if isinstance(photo, str | os.PathLike):
            with opened(photo):  # Reads only the header, so a wrong name is found before any long work.
                pass
    return photos


def find_files(folder: PathLike, suffixes: frozenset[str] = SUFFIXES) -> dict[str, Path]:
    """The photos at any depth below a folder, by their names without the suffix."""
    if not Path(folder).is_dir():
        raise UserError(f"{folder}: no such folder")
    paths = (
        Path(root, name) for root, _, names in os.walk(folder, followlinks=True) for name in names if name[0] != "."
    )
    return {path.stem: path for path in sorted(paths) if path.suffix.lower() in suffixes}
