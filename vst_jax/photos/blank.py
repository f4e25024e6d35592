"""Finds photos that show nothing: a lens cap, a pocket, a finger, an empty frame."""

import numpy as np
from jaxtyping import Int
from PIL import Image, ImageChops, ImageFilter

# The radii of the two blurs are shares of the photo's side.
_FINE_BLUR = 1 / 200  # This one removes a sensor's noise.
_COARSE_BLUR = 1 / 40  # This one leaves only a glow.
_MIN_COARSE_RADIUS = 2.0  # This is in pixels, and matters for backbones that take tiny photos.
# Something must stand out from the glow by this many levels out of 255. In 3,221 real photos the least is over 40.
_MIN_DETAIL = 10


def shows_nothing(pixels: Int[np.ndarray, "side side 3"]) -> bool:
    """Says whether a photo has no edge or spot anywhere. One small thing, such as the moon, is enough to keep it."""
    image = Image.fromarray(pixels)
    fine = image.filter(ImageFilter.GaussianBlur(_FINE_BLUR * image.width))
    coarse = image.filter(ImageFilter.GaussianBlur(max(_COARSE_BLUR * image.width, _MIN_COARSE_RADIUS)))
    detail = np.asarray(ImageChops.difference(fine, coarse))
    return bool(detail.max() < _MIN_DETAIL)
