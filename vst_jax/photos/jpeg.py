"""Opens a JPEG that has all its pixels but no end marker, as some phones write their panoramas."""

import io
import random
import re
import zlib
from pathlib import Path

from PIL import Image

from vst_jax.storage.files import PathLike

_END_MARKER = b"\xff\xd9"
# This matches a marker that has no place among the scans.
_STRAY_MARKER = re.compile(rb"\xff[^\x00\xc4\xd0-\xd7\xda\xdb\xdd\xff]")
# A decoder takes this noise for more of a scan, wherever that was cut, since it has each restart marker in turn.
_NOISE = b"".join(
    random.Random(number).randbytes(256).replace(b"\xff", b"") + bytes([0xFF, 0xD0 + number % 8])
    for number in range(16)
)


def with_end_marker(path: PathLike) -> Image.Image | None:
    """Returns the mended photo, not yet decoded, or None if some of its pixels are missing.

    With an end marker, a decoder fills what is missing with grey and says nothing. So the photo is decoded twice, once
    with noise before the marker. The noise changes the pixels only if the decoder still wanted data.
    """
    data = _without_trailer(Path(path).read_bytes())

    def ending_in(end: bytes) -> Image.Image:
        return Image.open(io.BytesIO(data + end), formats=["JPEG"])

    try:
        plain_checksum = zlib.crc32(ending_in(_END_MARKER).tobytes())
        noisy_checksum = zlib.crc32(ending_in(_NOISE + _END_MARKER).tobytes())
    except OSError:
        return None
    return ending_in(_END_MARKER) if plain_checksum == noisy_checksum else None


def _without_trailer(data: bytes) -> bytes:
    """Cuts off whatever follows a JPEG's scans."""
    stream = io.BytesIO(data)
    with Image.open(stream, formats=["JPEG"]):  # This leaves the stream just past the header.
        trailer = _STRAY_MARKER.search(data, stream.tell())
    return data[: trailer.start()] if trailer else data
