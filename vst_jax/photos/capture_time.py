"""When a photo was taken, from wherever its camera, its editor or an export has put that."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import dateutil.parser
from PIL import ExifTags

from vst_jax.errors import UserError
from vst_jax.photos.reading import exif_of, opened
from vst_jax.storage.files import read_json

_TAGS = ExifTags.Base
# Each of EXIF's times, with the tags of its fraction of a second and of its offset from UTC.
_ORIGINAL = _TAGS.DateTimeOriginal, _TAGS.SubsecTimeOriginal, _TAGS.OffsetTimeOriginal
_DIGITISED = _TAGS.DateTimeDigitized, _TAGS.SubsecTimeDigitized, _TAGS.OffsetTimeDigitized
_MODIFIED = _TAGS.DateTime, _TAGS.SubsecTime, _TAGS.OffsetTime
_XMP_PROPERTIES = (b"DateTimeOriginal", b"DateCreated", b"CreateDate")
_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)-?(\d\d)-?(\d\d)(?:\D{0,4}(\d\d)\D?(\d\d)\D?(\d\d)|(?!\d))")
# Takeout cuts "supplemental-metadata" short to fit, and numbers the sidecar of `a(1).jpg` as `a.jpg(1).json`.
_TAKEOUT = re.compile(r"(.*?)(\.\w{3,4})(?:\.(?:s[a-z-]*)?)?(\(\d+\))?\.json")
_LARGEST_SIDECAR = 1 << 20  # Bytes.
_ZONE_STEP = timedelta(minutes=15)
# The zone of a time that is known only in UTC, and so says nothing of the clocks where it was taken.
_ONLY_UTC = timezone(timedelta(0), "only UTC")


def capture_times(paths: Iterable[Path], neighbours: Iterable[Path] = ()) -> dict[Path, datetime]:
    """Returns comparable times for those photos that have one. `neighbours` are the files that may be sidecars.

    A clock with no offset from UTC is taken to be in the zone of the photo whose clock is nearest to it.
    """
    sidecars = [path for path in neighbours if path.suffix.lower() in (".json", ".xmp") and _is_small(path)]
    takeout = dict(_takeout_times(sidecars))
    xmp = {path.stem: path for path in sidecars if path.suffix.lower() == ".xmp"}
    found = {path: _taken(path, takeout.get(path.name), xmp.get(path.name) or xmp.get(path.stem)) for path in paths}
    times = {path: time for path, time in found.items() if time}
    zoned = [time for time in times.values() if time.tzinfo and time.tzinfo is not _ONLY_UTC]

    def comparable(time: datetime) -> datetime:
        nearest = min(zoned, key=lambda other: abs(other.replace(tzinfo=None) - time), default=None)
        return time.replace(tzinfo=nearest.tzinfo if nearest else UTC)

    return {path: time if time.tzinfo else comparable(time) for path, time in times.items()}


def _is_small(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _LARGEST_SIDECAR


def _taken(path: Path, takeout: datetime | None, xmp_sidecar: Path | None) -> datetime | None:
    """The sources go from the surest to the least sure. EXIF's plain DateTime may be that of an edit."""
    with opened(path) as image:
        tags, info = exif_of(image), image.info
    clock = (
        _exif_time(tags, *_ORIGINAL)
        or _exif_time(tags, *_DIGITISED)
        or _xmp_time(info.get("xmp") or b"")
        or _xmp_time(xmp_sidecar.read_bytes() if xmp_sidecar else b"")
    )
    if clock and takeout and not clock.tzinfo:  # The two together give the zone.
        offset = round((clock - takeout.replace(tzinfo=None)) / _ZONE_STEP) * _ZONE_STEP
        return clock.replace(tzinfo=timezone(offset)) if abs(offset) <= timedelta(hours=14) else clock
    return (
        clock
        or takeout
        or _parsed(str(info.get("Creation Time", "")))
        or _exif_time(tags, *_MODIFIED)
        or _time_in_name(path.stem)
    )


def _parsed(text: str) -> datetime | None:
    """dateutil knows most spellings, but not EXIF's colons in a date, nor the phones that call hour 0 hour 24."""
    text = re.sub(r"^(\d{4})[:.](\d\d?)[:.](\d\d?):?", r"\1-\2-\3 ", text[:64])
    text = re.sub(r"(?<=[ T])24(?=:\d\d)", "00", text)
    with contextlib.suppress(ValueError, OverflowError):
        time = dateutil.parser.parse(text, default=datetime.min)
        time.utcoffset()  # Raises if it is more than a day.
        return time if time.year > 1 else None
    return None


def _exif_time(tags: Mapping[int, object], *names: int) -> datetime | None:
    values = (tags.get(name, "") for name in names)
    texts = (value.decode("latin-1") if isinstance(value, bytes) else str(value) for value in values)
    clock, fraction, offset = (text.partition("\0")[0].strip() for text in texts)
    if not (time := _parsed(clock)):
        return None
    if re.fullmatch("[0-9]+", fraction):
        time = time.replace(microsecond=int(fraction[:6].ljust(6, "0")))
    with contextlib.suppress(ValueError):
        time = time.replace(tzinfo=datetime.strptime(offset, "%z").tzinfo)
    return time


def _xmp_time(packet: bytes | str) -> datetime | None:
    """A property may be written as an attribute or as an element."""
    data = packet.encode() if isinstance(packet, str) else packet
    matches = (re.search(rb":%b(?:\s*=\s*[\"']|>)\s*([^\"'<]+)" % name, data) for name in _XMP_PROPERTIES)
    texts = [match[1].decode("latin-1") for match in matches if match]
    texts.sort(key=lambda text: len(text) <= len("2000-01-01"))  # A bare date must not hide a time of day.
    return next(filter(None, map(_parsed, texts)), None)


def _takeout_times(sidecars: Iterable[Path]) -> Iterator[tuple[str, datetime]]:
    """Yields photos' names with their times, from Google Takeout's JSON files."""
    for path in (path for path in sidecars if path.suffix.lower() == ".json"):
        with contextlib.suppress(UserError, LookupError, TypeError, ValueError, OverflowError, OSError):
            content = read_json(path)
            time = datetime.fromtimestamp(int(content["photoTakenTime"]["timestamp"]), _ONLY_UTC)
            match = _TAKEOUT.fullmatch(path.name)
            yield (f"{match[1]}{match[3] or ''}{match[2]}" if match else str(content["title"])), time


def _time_in_name(stem: str) -> datetime | None:
    """Chat apps strip the metadata, and put the day in the name. Such a photo comes at the end of that day."""
    if not (match := _IN_NAME.search(stem)):
        return None
    return _parsed(match.expand(r"\1-\2-\3 \4:\5:\6" if match[4] else r"\1-\2-\3 23:59:59"))
