"""Opens a JPEG that has all its pixels but no end marker, as some phones write their panoramas."""

import io
import random
import re
import zlib
from pathlib import Path

from PIL import Image

from vst_jax.storage.files import PathLike

_END = b"\xff\xd9"
_STRAY_MARKER = re.compile(rb"\xff[^\x00\xc4\xd0-\xd7\xda\xdb\xdd\xff]")  # One that has no place among the scans.
# Noise that a decoder takes for more of a scan, wherever that was cut: it has each restart marker in turn.
_NOISE = b"".join(
    random.Random(number).randbytes(256).replace(b"\xff", b"") + bytes([0xFF, 0xD0 + number % 8])
    for number in range(16)
)


def with_end_marker(path: PathLike) -> Image.Image | None:
    """Returns the mended photo, not yet decoded, or None if some of its pixels are missing.

    With an end marker, a decoder fills what is missing with grey and says nothing. So the photo is decoded twice, once
    with noise before the marker. The noise changes the pixels only if the decoder still wanted data.
    """
    data = Path(path).read_bytes()
    with Image.open(header := io.BytesIO(data), formats=["JPEG"]):
        trailer = _STRAY_MARKER.search(data, header.tell())
    data = data[: trailer.start()] if trailer else data

    def ending_in(end: bytes) -> Image.Image:
        return Image.open(io.BytesIO(data + end), formats=["JPEG"])

    try:
        checksums = {zlib.crc32(ending_in(end).tobytes()) for end in (_END, _NOISE + _END)}
    except OSError:
        return None
    return ending_in(_END) if len(checksums) == 1 else None
