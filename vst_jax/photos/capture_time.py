"""Finds when a photo was taken, from wherever its camera, its editor or an export has put that."""

import bisect
import contextlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

import dateutil.parser
from PIL import ExifTags

from vst_jax.errors import UserError
from vst_jax.photos.reading import exif_of, opened
from vst_jax.storage.files import read_json


class _TimeTags(NamedTuple):
    """The EXIF tags that together give a time: its clock, its fraction of a second and its offset from UTC."""

    clock: int
    fraction: int
    offset: int


_TAGS = ExifTags.Base
_ORIGINAL = _TimeTags(_TAGS.DateTimeOriginal, _TAGS.SubsecTimeOriginal, _TAGS.OffsetTimeOriginal)
_DIGITISED = _TimeTags(_TAGS.DateTimeDigitized, _TAGS.SubsecTimeDigitized, _TAGS.OffsetTimeDigitized)
_MODIFIED = _TimeTags(_TAGS.DateTime, _TAGS.SubsecTime, _TAGS.OffsetTime)
_XMP_PROPERTIES = (b"DateTimeOriginal", b"DateCreated", b"CreateDate")
_TIME_IN_NAME = re.compile(
    r"""
    (?<!\d) (?P<year>(?:19|20)\d\d) -? (?P<month>\d\d) -? (?P<day>\d\d)
    (?: \D{0,4} (?P<hour>\d\d) \D? (?P<minute>\d\d) \D? (?P<second>\d\d) | (?!\d) )
    """,
    re.VERBOSE,
)
# Takeout cuts "supplemental-metadata" short to fit, and numbers the sidecar of `a(1).jpg` as `a.jpg(1).json`.
_TAKEOUT_NAME = re.compile(r"(?P<stem>.*?)(?P<suffix>\.\w{3,4})(?:\.(?:s[a-z-]*)?)?(?P<number>\(\d+\))?\.json")
_MAX_SIDECAR_BYTES = 1 << 20
_MAX_TIME_LENGTH = 64  # Only this many characters of a time's text are read.
_END_OF_DAY = "23:59:59"  # This is the time of a photo of which only the day is known.
_MAX_ZONE_OFFSET = timedelta(hours=14)
_ZONE_STEP = timedelta(minutes=15)
# This zone marks a time that is known only in UTC, and so says nothing of the clocks where it was taken.
_ONLY_UTC = timezone(timedelta(0), "only UTC")


def capture_times(paths: Iterable[Path], neighbours: Iterable[Path] = ()) -> dict[Path, datetime]:
    """Returns comparable times for those photos that have one.

    A clock with no offset from UTC is taken to be in the zone of the photo whose clock is nearest to it.

    Args:
        paths: The photos.
        neighbours: The files that may be their sidecars.
    """
    sidecars = [path for path in neighbours if path.suffix.lower() in (".json", ".xmp") and _is_small(path)]
    takeout_times = dict(_takeout_times(sidecars))
    xmp_sidecars = {path.with_suffix(""): path for path in sidecars if path.suffix.lower() == ".xmp"}
    times = {}
    for path in paths:
        xmp_sidecar = xmp_sidecars.get(path) or xmp_sidecars.get(path.with_suffix(""))
        if time := _capture_time(path, takeout_times.get(path), xmp_sidecar):
            times[path] = time
    zoned = sorted((time for time in times.values() if time.tzinfo and time.tzinfo is not _ONLY_UTC), key=_clock)
    return {path: _in_nearest_zone(time, zoned) for path, time in times.items()}


def seconds_between(one: datetime | None, other: datetime | None) -> float:
    """Returns how far apart two photos were taken. That is infinite if no more than the day of either is known."""
    if one is None or other is None or _END_OF_DAY in (f"{one:%H:%M:%S}", f"{other:%H:%M:%S}"):
        return math.inf
    return abs((one - other).total_seconds())


def _clock(time: datetime) -> datetime:
    return time.replace(tzinfo=None)


def _in_nearest_zone(time: datetime, zoned: list[datetime]) -> datetime:
    """Gives a time that lacks a zone that of the nearest of some sorted times, or UTC if there are none."""
    if time.tzinfo and time.tzinfo is not _ONLY_UTC:
        return time
    place = bisect.bisect(zoned, _clock(time), key=_clock)
    neighbours = zoned[max(place - 1, 0) : place + 1]
    zone = min(neighbours, key=lambda other: abs(_clock(other) - _clock(time))).tzinfo if neighbours else UTC
    return time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)


def _is_small(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _MAX_SIDECAR_BYTES


def _capture_time(path: Path, takeout_time: datetime | None, xmp_sidecar: Path | None) -> datetime | None:
    """Returns a photo's time from the surest source that has one."""
    with opened(path) as image:
        exif = exif_of(image)
        info = image.info
    clock = (
        _exif_time(exif, _ORIGINAL)
        or _exif_time(exif, _DIGITISED)
        or _xmp_time(info.get("xmp") or b"")
        or _xmp_time(xmp_sidecar.read_bytes() if xmp_sidecar else b"")
    )
    if clock and takeout_time and not clock.tzinfo:
        return _in_implied_zone(clock, takeout_time)
    return (
        clock
        or takeout_time
        or _parse_time(str(info.get("Creation Time", "")))
        or _exif_time(exif, _MODIFIED)  # It may be the time of an edit.
        or _time_in_name(path.stem)
    )


def _in_implied_zone(clock: datetime, utc_time: datetime) -> datetime:
    """Gives a clock the zone that follows from the same moment in UTC, unless there is no such zone."""
    difference = clock - _clock(utc_time)
    offset = round(difference / _ZONE_STEP) * _ZONE_STEP
    if abs(offset) > _MAX_ZONE_OFFSET:
        return clock
    return clock.replace(tzinfo=timezone(offset))


def _is_bare_date(text: str) -> bool:
    return len(text.strip()) <= len("2000-01-01")


def _parse_time(text: str) -> datetime | None:
    """Returns the time that a text gives, if any. A bare date gives the end of that day."""
    # dateutil knows most formats, but not EXIF's colons in a date, nor the phones that call hour 0 hour 24.
    text = re.sub(r"^(\d{4})[:.](\d\d?)[:.](\d\d?):?", r"\1-\2-\3 ", text[:_MAX_TIME_LENGTH])
    text = re.sub(r"(?<=[ T])24(?=:\d\d)", "00", text)
    with contextlib.suppress(ValueError, OverflowError):
        time = dateutil.parser.parse(f"{text} {_END_OF_DAY}" if _is_bare_date(text) else text, default=datetime.min)
        time.utcoffset()  # This raises if the offset is more than a day.
        return time if time.year > 1 else None
    return None


def _exif_text(exif: Mapping[int, object], tag: int) -> str:
    value = exif.get(tag, "")
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    return text.partition("\0")[0].strip()


def _exif_time(exif: Mapping[int, object], tags: _TimeTags) -> datetime | None:
    time = _parse_time(_exif_text(exif, tags.clock))
    if time is None:
        return None
    fraction = _exif_text(exif, tags.fraction)
    offset = _exif_text(exif, tags.offset)
    if re.fullmatch("[0-9]+", fraction):
        time = time.replace(microsecond=int(fraction[:6].ljust(6, "0")))
    with contextlib.suppress(ValueError):
        time = time.replace(tzinfo=datetime.strptime(offset, "%z").tzinfo)
    return time


def _xmp_time(packet: bytes | str) -> datetime | None:
    """Returns the time in an XMP packet, where a property may be written as an attribute or as an element."""
    data = packet.encode() if isinstance(packet, str) else packet
    texts = []
    for name in _XMP_PROPERTIES:
        if match := re.search(rb":%b(?:\s*=\s*[\"']|>)\s*([^\"'<]+)" % name, data):
            texts.append(match[1].decode("latin-1"))
    texts.sort(key=_is_bare_date)  # A bare date must not hide a time of day.
    for text in texts:
        if time := _parse_time(text):
            return time
    return None


def _takeout_times(sidecars: Iterable[Path]) -> Iterator[tuple[Path, datetime]]:
    """Yields photos' paths with their times, from Google Takeout's JSON files."""
    for path in sidecars:
        if path.suffix.lower() != ".json":
            continue
        with contextlib.suppress(UserError, LookupError, TypeError, ValueError, OverflowError, OSError):
            content = read_json(path)
            time = datetime.fromtimestamp(int(content["photoTakenTime"]["timestamp"]), _ONLY_UTC)
            if match := _TAKEOUT_NAME.fullmatch(path.name):
                photo_name = match["stem"] + (match["number"] or "") + match["suffix"]
            else:
                photo_name = str(content["title"])
            yield path.parent / photo_name, time


def _time_in_name(stem: str) -> datetime | None:
    """Returns the time in a file's name.

    Chat apps strip the metadata, and put only the day in the name. Such a photo comes at the end of that day.
    """
    match = _TIME_IN_NAME.search(stem)
    if not match:
        return None
    date = "-".join(match.group("year", "month", "day"))
    clock = ":".join(match.group("hour", "minute", "second")) if match["hour"] else ""
    return _parse_time(f"{date} {clock}")
