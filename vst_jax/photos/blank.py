"""Finds photos that show nothing: a lens cap, a pocket, a finger, an empty frame."""

import numpy as np
from jaxtyping import Int
from PIL import Image, ImageChops, ImageFilter

# Blurs, as shares of the photo's side. The fine one removes a sensor's noise, and the coarse one leaves only a glow.
_FINE, _COARSE = 1 / 200, 1 / 40
_LEAST_COARSE = 2.0  # In pixels, for backbones that take tiny photos.
# Levels, out of 255, by which something must stand out from the glow. In 3,221 real photos the least is over 40.
_DETAIL = 10


def shows_nothing(pixels: Int[np.ndarray, "side side 3"]) -> bool:
    """Says whether a photo has no edge or spot anywhere. One small thing, such as the moon, is enough to keep it."""
    image = Image.fromarray(pixels)
    fine = image.filter(ImageFilter.GaussianBlur(_FINE * image.width))
    coarse = image.filter(ImageFilter.GaussianBlur(max(_COARSE * image.width, _LEAST_COARSE)))
    return bool(np.asarray(ImageChops.difference(fine, coarse)).max() < _DETAIL)
