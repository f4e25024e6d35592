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
# Pillow knows other formats, and would hand some to another program to run.
_FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "GIF", "BMP", "TIFF")
SUFFIXES = frozenset(".avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .png .tif .tiff .webp".split())
_TURNS = {  # Each EXIF orientation has a turn that makes the photo upright.
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
# Pillow's own guard is set for the whole process, and by default stops short of a 200-megapixel phone.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("error", category=Image.DecompressionBombWarning)
# An editor's history in a PNG can pass Pillow's megabyte for one chunk. Its limit for all chunks together stays.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UserError(_TOO_LARGE)


@contextlib.contextmanager
def opened(path: PathLike) -> Iterator[Image.Image]:
    """Yields a photo with only its header read. Whatever goes wrong inside the block becomes an error that names it."""
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise UserError("is not a file")
        if not status.st_size:
            raise UserError("is empty")
        with Image.open(path, formats=_FORMATS) as image:
            _check_size(*image.size)
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UserError(f"{path}: {_TOO_LARGE}") from error
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{path}: not an image in a known format ({', '.join(_FORMATS)}), or a damaged one") from error
    except Exception as error:  # Each of Pillow's decoders has its own errors.
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"{path}: {reason}") from error


def exif_of(image: Image.Image) -> dict[int, Any]:
    """Returns the tags of EXIF's main and photo directories, as far as they can be read."""
    tags: dict[int, Any] = {}
    with contextlib.suppress(Exception):  # The pixels may well be whole.
        tags |= image.getexif()
        tags |= image.getexif().get_ifd(ExifTags.IFD.Exif)
    return tags


def _from_array(array: np.ndarray) -> Image.Image:
    has_channels = array.ndim == 3 and array.shape[2] in (1, 3, 4)
    if not (array.ndim == 2 or has_channels) or not array.size:
        raise UserError(
            f"a photo array must be height × width, with 1, 3 or 4 channels last or none, not {array.shape}"
        )
    _check_size(*array.shape[:2])
    if array.dtype.kind == "f" and 0 <= array.min() <= array.max() <= 1:
        array = (array * 255).round().astype(np.uint8)
    if array.dtype != np.uint8:
        raise UserError(f"a photo array must hold bytes, or floats from 0 to 1; this one holds other {array.dtype}")
    if has_channels and array.shape[2] == 1:
        array = array[..., 0]
    return Image.fromarray(array)


def _white_level(samples: np.ndarray, mode: str) -> int:
    """Returns the sample that stands for white. The 32-bit modes have no fixed one, so theirs is guessed."""
    if mode in ("I", "F"):
        for level in (1, 255):
            if samples.max() <= level:
                return level
    return 65535


def _eight_bits(image: Image.Image) -> Image.Image:
    """Returns the image in L, RGB, RGBA or CMYK, with a byte for each sample."""
    if image.mode.startswith(("I", "F")):  # Pillow would clip these deeper samples to white.
        samples = np.asarray(image)
        scale = np.float32(255 / _white_level(samples, image.mode))
        image = Image.fromarray(np.clip(samples * scale + 0.5, 0, 255).astype(np.uint8))
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def _upright_srgb(image: Image.Image, side: int) -> Image.Image:
    """Returns the image upright, opaque and in sRGB, reduced as far as leaves it twice `side` pixels."""
    image.load()  # Pillow turns a TIFF itself, and drops the tag.
    info = image.info
    # `ImageOps.exif_transpose` would write all the other tags again, and fails on one of an unusual type.
    turn = _TURNS.get(exif_of(image).get(ExifTags.Base.Orientation, 1))
    image = _eight_bits(image)
    factor = min(image.size) // (2 * side)
    if factor > 1:  # This comes first, so that the steps below copy little.
        image = image.reduce(factor)
    if turn is not None:
        image = image.transpose(turn)
    if image.mode == "RGBA":
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image).convert("RGB")
    return _in_srgb(image, info)


def _in_srgb(image: Image.Image, info: dict[Any, Any]) -> Image.Image:
    """Converts an image to sRGB from the colours that its file's `info` describes."""
    if mapped := hdr.tone_mapped(image, info.get("nclx_profile") or {}):
        return mapped
    if profile := info.get("icc_profile"):
        with contextlib.suppress(ImageCms.PyCMSError):  # Viewers, too, pass over a profile that does not fit.
            srgb: Any = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")


def _decoded(image: Image.Image, path: PathLike, side: int) -> Image.Image:
    """Decodes an opened file. A JPEG is decoded no larger than `side` calls for, and mended if it can be."""
    image.draft(None, (side, side))
    try:
        image.load()
    except OSError:
        mended = jpeg.with_end_marker(path) if image.format in ("JPEG", "MPO") else None
        if mended is None:
            raise
        mended.draft(None, (side, side))
        return mended
    return image


def open_photo(photo: Photo, side: int) -> Image.Image:
    """Returns the photo upright and in sRGB. A large one is reduced to a size still well above `side` pixels."""
    if isinstance(photo, str | os.PathLike):
        with opened(photo) as image:
            return _upright_srgb(_decoded(image, photo, 3 * side // 2), side)
    if isinstance(photo, Image.Image):
        _check_size(*photo.size)
        return _upright_srgb(photo, side)
    if not hasattr(photo, "__array__"):
        raise UserError(f"a photo must be a path, a PIL image or an array, not {type(photo).__name__}")
    return _upright_srgb(_from_array(np.asarray(photo)), side)


@dataclasses.dataclass(frozen=True)
class Preprocessor:
    """The resizing and scaling that a backbone's checkpoint expects of its photos."""

    side: int
    resample: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    crop: float | None  # ResNets keep this share of the middle; SigLIP squeezes the whole photo in.

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Reads the settings in a checkpoint's folder."""
        config = read_json(folder / "preprocessor_config.json")
        size = config.get("max_image_size", config["size"])  # SmolVLM's `size` is that of a photo before it is tiled.
        side = (
            size if isinstance(size, int) else size.get("height") or size.get("shortest_edge") or size["longest_edge"]
        )
        return cls(
            side=side,
            resample=config["resample"],
            mean=tuple(config["image_mean"]),
            std=tuple(config["image_std"]),
            crop=config.get("crop_pct"),
        )

    def pixels(self, photo: Photo) -> np.ndarray:
        """Returns a photo as bytes of shape [side, side, 3]."""
        image = open_photo(photo, self.side)
        # Resizing only the part that is kept costs the same for a panorama as for a square.
        box = _middle_box(image, self.side, self.crop) if self.crop else None
        return np.asarray(image.resize((self.side, self.side), self.resample, box))


def _middle_box(image: Image.Image, side: int, crop: float) -> tuple[float, float, float, float]:
    """Returns the part of an image that is left by resizing it, and then cutting a square from its middle."""
    short_side = int(side / crop)
    resized_width = int(short_side * image.width / min(image.size))
    resized_height = int(short_side * image.height / min(image.size))
    left = (resized_width - side) // 2
    top = (resized_height - side) // 2
    x_scale = image.width / resized_width
    y_scale = image.height / resized_height
    return left * x_scale, top * y_scale, (left + side) * x_scale, (top + side) * y_scale
