"""Finds photo files, and turns a photo into the pixels that a backbone takes."""

import dataclasses
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from vst_jax.errors import UserError
from vst_jax.files import PathLike, read_json

pillow_heif.register_heif_opener()

Photo = PathLike | Image.Image | np.ndarray
Album = PathLike | Iterable[Photo]
SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".heic", ".heif", ".avif"})
MAX_PHOTOS = 50


def _is_photo(path: Path, suffixes: frozenset[str] = SUFFIXES) -> bool:
    return path.suffix.lower() in suffixes and not path.name.startswith(".")


def _natural(path: Path) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name.lower()))]


def list_album(album: Album) -> list[Photo]:
    """An album's photos in the order given. A folder stands for its photos, in natural name order."""
    single = isinstance(album, str | os.PathLike | Image.Image) or (isinstance(album, np.ndarray) and album.ndim < 4)
    photos: list[Photo] = []
    for item in [album] if single else album:  # type: ignore[union-attr]
        if isinstance(item, str | os.PathLike) and Path(item).is_dir():
            inside = sorted(filter(_is_photo, Path(item).iterdir()), key=_natural)
            if not inside:
                raise UserError(f"{item}: this folder holds no photos")
            photos += inside
        else:
            photos.append(item)  # type: ignore[arg-type]
    if not 1 <= len(photos) <= MAX_PHOTOS:
        raise UserError(f"a story takes 1 to {MAX_PHOTOS} photos, not {len(photos)}")
    return photos


def find_files(folder: PathLike, suffixes: frozenset[str] = SUFFIXES) -> dict[str, Path]:
    """The photos at any depth below a folder, by their names without the suffix."""
    if not Path(folder).is_dir():
        raise UserError(f"{folder}: no such folder")
    paths = (Path(root, name) for root, _, names in os.walk(folder, followlinks=True) for name in names)
    return {path.stem: path for path in sorted(paths) if _is_photo(path, suffixes)}


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise UserError(f"a photo array must be height × width, with 3 or 4 channels last or none, not {array.shape}")
    if array.dtype.kind == "f" and 0 <= array.min() <= array.max() <= 1:
        array = (array * 255).round().astype(np.uint8)
    if array.dtype != np.uint8:
        raise UserError(f"a photo array must hold bytes, or floats from 0 to 1; this one holds other {array.dtype}")
    return Image.fromarray(array)


def _upright_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Pillow would clip these to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def open_photo(photo: Photo, side: int) -> Image.Image:
    """The photo upright and in RGB. A large JPEG is decoded at a smaller scale, still well above `side` pixels."""
    if isinstance(photo, Image.Image):
        return _upright_rgb(photo)
    if not isinstance(photo, str | os.PathLike):
        return _upright_rgb(_from_array(np.asarray(photo)))
    try:
        with Image.open(photo) as image:
            image.draft(None, (3 * side // 2, 3 * side // 2))
            return _upright_rgb(image)
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{photo}: not an image that can be read") from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise UserError(f"{photo}: {getattr(error, 'strerror', None) or error}") from error


@dataclasses.dataclass(frozen=True)
class Preprocessor:
    """A checkpoint's own resizing and scaling."""

    side: int
    resample: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    crop: float | None  # ResNets keep this share of the middle; SigLIP squeezes the whole photo in.

    @classmethod
    def load(cls, folder: Path) -> Self:
        config = read_json(folder / "preprocessor_config.json")
        size = config["size"]
        side = size if isinstance(size, int) else size.get("height") or size["shortest_edge"]
        mean, std = tuple(config["image_mean"]), tuple(config["image_std"])
        return cls(side, config["resample"], mean, std, config.get("crop_pct"))

    def pixels(self, photo: Photo) -> np.ndarray:
        """Bytes of shape [side, side, 3]."""
        image = open_photo(photo, self.side)
        box: tuple[float, float, float, float] | None = None
        if self.crop:
            # Resizing only the part that is kept costs the same for a panorama as for a square.
            short = int(self.side / self.crop)
            width, height = (int(short * length / min(image.size)) for length in image.size)
            left, top = (width - self.side) // 2, (height - self.side) // 2
            x, y = image.width / width, image.height / height
            box = (left * x, top * y, (left + self.side) * x, (top + self.side) * y)
        return np.asarray(image.resize((self.side, self.side), self.resample, box))
