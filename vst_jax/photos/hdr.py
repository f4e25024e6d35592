"""Tone-maps the HDR photos of cameras and phones, which would look grey and dull if they were taken for sRGB."""

import numpy as np
from PIL import Image

_PQ, _HLG = 16, 18  # Transfer characteristics, as ITU-T H.273 numbers them.
_WHITE = 203.0  # Of paper, in cd/m² (ITU-R BT.2408).
_KNEE = 0.9  # Light above this share of white is rolled off, not clipped.
# From linear light in H.273's colour primaries to that in sRGB's.
_TO_SRGB = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],  # BT.2020
    12: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],  # Display P3
}


def _pq_light(signal: np.ndarray) -> np.ndarray:
    """The EOTF of SMPTE ST 2084, in cd/m²."""
    root = signal ** (1 / 78.84375)
    return 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)


def _hlg_light(signal: np.ndarray) -> np.ndarray:
    """The EOTF of ITU-R BT.2100, in cd/m² on a display whose peak is 1,000."""
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    luminance = scene @ np.array([0.2627, 0.6780, 0.0593], np.float32)
    return 1000 * luminance[..., None] ** 0.2 * scene


def tone_mapped(image: Image.Image, nclx: dict[str, int]) -> Image.Image | None:
    """Returns the image in sRGB, or None if its HEIF colour description, `nclx`, is not of HDR."""
    to_light = {_PQ: _pq_light, _HLG: _hlg_light}.get(nclx.get("transfer_characteristics", 0))
    if not to_light:
        return None
    matrix = np.array(_TO_SRGB.get(nclx["color_primaries"], np.eye(3)), np.float32)
    light = (to_light(np.asarray(image.convert("RGB"), np.float32) / 255) / _WHITE @ matrix.T).clip(0)
    light = np.where(light < _KNEE, light, _KNEE + (1 - _KNEE) * np.tanh((light - _KNEE) / (1 - _KNEE)))
    srgb = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return Image.fromarray((255 * srgb).round().astype(np.uint8))
