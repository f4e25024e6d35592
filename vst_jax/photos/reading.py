"""Turns a photo, in any form that people have it, into the pixels that a backbone takes."""

import contextlib
import dataclasses
import io
import os
import stat
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from vst_jax.errors import UserError
from vst_jax.photos import hdr, jpeg
from vst_jax.storage.files import PathLike, read_json

Photo = PathLike | Image.Image | np.ndarray
MAX_PIXELS = 250_000_000
_TOO_LARGE = f"the photo is past the limit of {MAX_PIXELS // 10**6} megapixels"
# Pillow knows others, and would hand some to another program to run.
_FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "GIF", "BMP", "TIFF")
SUFFIXES = frozenset(".avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .png .tif .tiff .webp".split())
_TURNS = {  # What makes a photo upright, by its EXIF orientation.
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_ALIKE = 0.9  # The correlation of two thumbnails from which they are one picture.

pillow_heif.register_heif_opener()
# Pillow's own guard is set for the whole process, and by default stops short of a 200-megapixel phone.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("error", category=Image.DecompressionBombWarning)
# An editor's history in a PNG can pass Pillow's megabyte for one chunk. Its limit for all chunks together stays.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UserError(_TOO_LARGE)


@contextlib.contextmanager
def opened(path: PathLike) -> Iterator[Image.Image]:
    """The file with its header read. Whatever goes wrong with it inside the block becomes an error that names it."""
    try:
        if not stat.S_ISREG((status := Path(path).stat()).st_mode) or not status.st_size:
            raise UserError("is empty" if stat.S_ISREG(status.st_mode) else "is not a file")
        with Image.open(path, formats=_FORMATS) as image:
            _check_size(*image.size)
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UserError(f"{path}: {_TOO_LARGE}") from error
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{path}: not an image in a known format ({', '.join(_FORMATS)}), or a damaged one") from error
    except Exception as error:  # Each of Pillow's decoders has its own.
        raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def exif_of(image: Image.Image) -> dict[int, Any]:
    """Returns the tags of EXIF's main and photo directories, as far as they can be read."""
    tags: dict[int, Any] = {}
    with contextlib.suppress(Exception):  # The pixels may well be whole.
        tags |= image.getexif()
        tags |= image.getexif().get_ifd(ExifTags.IFD.Exif)
    return tags


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
        raise UserError(
            f"a photo array must be height × width, with 1, 3 or 4 channels last or none, not {array.shape}"
        )
    _check_size(*array.shape[:2])
    if array.dtype.kind == "f" and 0 <= array.min() <= array.max() <= 1:
        array = (array * 255).round().astype(np.uint8)
    if array.dtype != np.uint8:
        raise UserError(f"a photo array must hold bytes, or floats from 0 to 1; this one holds other {array.dtype}")
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip deeper samples to white."""
    if image.mode.startswith(("I", "F")):
        samples = np.asarray(image)
        full = next((top for top in (1, 255) if samples.max() <= top and image.mode in "IF"), 65535)
        image = Image.fromarray(np.clip(samples * np.float32(255 / full) + 0.5, 0, 255).astype(np.uint8))
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def _upright_srgb(image: Image.Image, side: int) -> Image.Image:
    image.load()  # Pillow turns a TIFF itself, and drops the tag.
    info = image.info
    # `ImageOps.exif_transpose` would write all the other tags again, and fails on one of an unusual type.
    turn = _TURNS.get(exif_of(image).get(ExifTags.Base.Orientation, 1))
    image = _eight_bits(image)
    if (factor := min(image.size) // (2 * side)) > 1:  # First, so that the steps below copy little.
        image = image.reduce(factor)
    if turn is not None:
        image = image.transpose(turn)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    if mapped := hdr.tone_mapped(image, info.get("nclx_profile") or {}):
        return mapped
    if profile := info.get("icc_profile"):
        with contextlib.suppress(ImageCms.PyCMSError):  # Viewers, too, pass over a profile that does not fit.
            srgb: Any = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")


def _decoded(image: Image.Image, path: PathLike, side: int) -> Image.Image:
    image.draft(None, (side, side))
    try:
        image.load()
    except OSError:
        if image.format not in ("JPEG", "MPO") or not (mended := jpeg.with_end_marker(path)):
            raise
        mended.draft(None, (side, side))
        return mended
    return image


def open_photo(photo: Photo, side: int) -> Image.Image:
    """The photo upright and in sRGB. A large one is decoded or reduced to a size still well above `side` pixels."""
    if isinstance(photo, str | os.PathLike):
        with opened(photo) as image:
            return _upright_srgb(_decoded(image, photo, 3 * side // 2), side)
    if isinstance(photo, Image.Image):
        _check_size(*photo.size)
        return _upright_srgb(photo, side)
    if not hasattr(photo, "__array__"):
        raise UserError(f"a photo must be a path, a PIL image or an array, not {type(photo).__name__}")
    return _upright_srgb(_from_array(np.asarray(photo)), side)


def look_alike(one: Photo, other: Photo) -> bool:
    """Says whether two photos are one picture, whatever their sizes, formats and colours."""
    first, second = (np.asarray(open_photo(x, 32).convert("L").resize((32, 32)), np.float32) for x in (one, other))
    if not (first.std() and second.std()):  # A picture of one colour correlates with nothing.
        return np.array_equal(first, second)
    return bool(np.corrcoef(first.ravel(), second.ravel())[0, 1] > _ALIKE)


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
