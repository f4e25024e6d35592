"""Tone-maps the HDR photos of cameras and phones, which would look grey and dull if they were taken for sRGB."""

import numpy as np
from PIL import Image

# These are transfer characteristics, as ITU-T H.273 numbers them.
_PQ = 16
_HLG = 18
_WHITE = 203.0  # This is the white of paper, in cd/m² (ITU-R BT.2408).
_KNEE = 0.9  # Light above this share of white is rolled off, not clipped.
# These matrices take linear light from H.273's colour primaries to sRGB's.
_TO_SRGB = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],  # BT.2020
    12: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],  # Display P3
}


def _pq_light(signal: np.ndarray) -> np.ndarray:
    """Returns the light in cd/m², by the EOTF of SMPTE ST 2084 and with its names for the constants."""
    m1 = 0.1593017578125
    m2 = 78.84375
    c1 = 0.8359375
    c2 = 18.8515625
    c3 = 18.6875
    root = signal ** (1 / m2)
    return 10_000 * (np.maximum(root - c1, 0) / (c2 - c3 * root)) ** (1 / m1)


def _hlg_light(signal: np.ndarray) -> np.ndarray:
    """Returns the light in cd/m² on a display whose peak is 1,000, by the EOTF of ITU-R BT.2100 and with its names."""
    a = 0.17883277
    b = 0.28466892
    c = 0.55991073
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
    luminance = scene @ np.array([0.2627, 0.6780, 0.0593], np.float32)
    return 1000 * luminance[..., None] ** 0.2 * scene


def _rolled_off(light: np.ndarray) -> np.ndarray:
    """Squeezes all the light above the knee into what is left below white."""
    headroom = 1 - _KNEE
    return np.where(light < _KNEE, light, _KNEE + headroom * np.tanh((light - _KNEE) / headroom))


def _srgb_signal(light: np.ndarray) -> np.ndarray:
    """Encodes linear light by sRGB's transfer function."""
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def tone_mapped(image: Image.Image, nclx: dict[str, int]) -> Image.Image | None:
    """Returns the image in sRGB, or None if its HEIF colour description, `nclx`, is not of HDR."""
    to_light = {_PQ: _pq_light, _HLG: _hlg_light}.get(nclx.get("transfer_characteristics", 0))
    if not to_light:
        return None
    to_srgb = np.array(_TO_SRGB.get(nclx["color_primaries"], np.eye(3)), np.float32)
    signal = np.asarray(image.convert("RGB"), np.float32) / 255
    light = to_light(signal) / _WHITE
    light = (light @ to_srgb.T).clip(0)
    srgb = _srgb_signal(_rolled_off(light))
    return Image.fromarray((255 * srgb).round().astype(np.uint8))
