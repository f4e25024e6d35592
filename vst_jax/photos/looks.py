"""Measures a photo's thumbnail, with no model: whether it is blank, how sharp it is, and what else it looks like."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageFilter

from vst_jax.photos.blank import shows_nothing
from vst_jax.photos.reading import Photo, open_photo

_SHORT_SIDE = 240  # A phone's HEIC file holds a thumbnail of this size, and so need not be decoded.
_SKETCH_SIDE = 32
_REBLUR_RADIUS = 2.0
_EDGE_SHARE = 0.002  # Only this share of the pixels need be sharp, so a portrait may have a soft background.
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
ALIKE_CORRELATION = 0.9  # Two sketches that correlate more than this are one picture.


class Look(NamedTuple):
    """What a photo looks like at a glance."""

    is_blank: bool
    sharpness: float  # It is near 1 for a photo that is all blur, and near 4 for a sharp one.
    sketch: Float[np.ndarray, " pixels"]  # A tiny grey copy, in one row.

    @classmethod
    def of(cls, photo: Photo) -> Self:
        """Looks at a photo."""
        image = open_photo(photo, 2 * _SHORT_SIDE // 3)
        scale = min(1.0, _SHORT_SIDE / min(image.size))
        image = image.resize((round(scale * image.width), round(scale * image.height)), Image.Resampling.LANCZOS)
        grey = image.convert("L")
        sketch = np.asarray(grey.resize((_SKETCH_SIDE, _SKETCH_SIDE)), np.float32).ravel()
        square = np.asarray(image.resize((min(image.size),) * 2))
        return cls(shows_nothing(square), _sharpness(grey), sketch)

    def to_vector(self) -> Float[np.ndarray, " numbers"]:
        """Returns the look as the cache stores it."""
        return np.array([self.is_blank, self.sharpness, *self.sketch], np.float32)

    @classmethod
    def from_vector(cls, vector: Float[np.ndarray, " numbers"]) -> Self:
        """Returns the look that `to_vector` stored."""
        return cls(bool(vector[0]), float(vector[1]), vector[2:])

    def correlation(self, other: "Look") -> float:
        """Returns how alike two photos' layouts are, from -1 to 1, whatever their sizes and colours."""
        if not (self.sketch.std() and other.sketch.std()):  # A picture of one colour correlates with nothing.
            return float(np.array_equal(self.sketch, other.sketch))
        return float(np.corrcoef(self.sketch, other.sketch)[0, 1])


def look_alike(one: Photo, other: Photo) -> bool:
    """Says whether two photos are one picture, whatever their sizes, formats and colours."""
    return Look.of(one).correlation(Look.of(other)) > ALIKE_CORRELATION


def _sharpness(grey: Image.Image) -> float:
    """Returns how many times steeper a photo's steepest edges are than those of a blurred copy.

    Blurring changes little in what is blurred already (Crété et al. 2007). A shaken camera blurs along one line, so the
    worst of four directions counts.
    """
    pixels = np.asarray(grey, np.float32)
    blurred = np.asarray(grey.filter(ImageFilter.GaussianBlur(_REBLUR_RADIUS)), np.float32)
    return min(_steepness(pixels, step) / max(_steepness(blurred, step), 1.0) for step in _DIRECTIONS)


def _steepness(pixels: Float[np.ndarray, "height width"], step: tuple[int, int]) -> float:
    """Returns the mean of the largest differences between pixels that are one step apart."""
    differences = np.abs(pixels - np.roll(pixels, step, axis=(0, 1)))[1:, 1:-1].ravel()
    if not differences.size:
        return 0.0
    count = 1 + int(_EDGE_SHARE * differences.size)
    return float(np.partition(differences, -count)[-count:].mean())
