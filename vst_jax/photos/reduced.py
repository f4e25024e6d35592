"""Makes a copy of a photo that is fit for a page: small, upright, and with none of its metadata."""

import io

import numpy as np
from PIL import Image

from vst_jax.photos.reading import Photo, open_photo


def reduced(photo: Photo, side: int) -> Image.Image:
    """Returns a photo's bare pixels, at most `side` of them along its longer side."""
    image = open_photo(photo, side // 2)
    image.thumbnail((side, side))
    return Image.fromarray(np.asarray(image))


def as_jpeg(photo: Photo, side: int) -> bytes:
    """Returns the reduced photo as the bytes of a JPEG file."""
    jpeg = io.BytesIO()
    reduced(photo, side).save(jpeg, "JPEG", quality=75, optimize=True)
    return jpeg.getvalue()
