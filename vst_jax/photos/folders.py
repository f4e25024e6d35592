"""Finds the photos in a folder and its subfolders, and puts them in order."""

import collections
import dataclasses
import itertools
import logging
import os
import re
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Self

from vst_jax.errors import UserError, some_of
from vst_jax.photos.capture_time import capture_times
from vst_jax.photos.reading import SUFFIXES, opened
from vst_jax.photos.shots import one_for_each_shot, original_stem

MAX_PHOTOS = 50  # This many make the longest story.
MAX_FOLDER_PHOTOS = 5_000
_MAX_FOLDER_ENTRIES = 10 * MAX_FOLDER_PHOTOS  # A shot may have copies, a raw file, a video and sidecars.
_SIDECARS = frozenset(".aae .db .ini .json .thm .xmp".split())  # These are passed over silently.
_HIDDEN = (".", "@eaDir", "__MACOSX")  # The names of hidden files, and of a NAS's and a zip's own folders, begin so.
_DAY_STARTS = timedelta(hours=4)  # An evening goes on past midnight.
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Folder:
    """A folder's photos, of which only the headers have been read."""

    path: Path
    shots: list[Path]  # One file for each shot, in capture order or else by name.
    times: dict[Path, datetime]  # When each was taken, if that is known.
    damaged: list[Path]  # The files that have a photo's suffix and do not open.
    copies: dict[Path, Path]  # The shot that each other file of a shot is passed over for.

    def preferring(self, named: Collection[Path]) -> tuple[Self, dict[Path, Path]]:
        """Returns this folder with each named file in the place of its shot, and those files by their given names."""
        files = {file.resolve(): file for file in (*self.shots, *self.copies)} if named else {}
        own = {name: files[name.resolve()] for name in named if name.resolve() in files}
        told_from = collections.defaultdict(list)
        for file in dict.fromkeys(own.values()):
            told_from[self.copies.get(file, file)].append(file)
        shots = [file for shot in self.shots for file in told_from.get(shot, [shot])]
        times = {file: time for shot, time in self.times.items() for file in told_from.get(shot, [shot])}
        return dataclasses.replace(self, shots=shots, times=times), own

    def days(self) -> dict[Path, date]:
        """Returns each shot's day, if any has a time. One with no time is of the same day as the one before it."""
        known = {shot: (self.times[shot] - _DAY_STARTS).date() for shot in self.shots if shot in self.times}
        if not known:
            return {}
        first = next(iter(known.values()))
        # The latest day so far counts, since a flight westwards can turn the calendar back.
        days = itertools.accumulate((known.get(shot, first) for shot in self.shots), max)
        return dict(zip(self.shots, days, strict=True))


def spares_damaged(photo_count: int) -> bool:
    """Says whether a folder is too large to be one album, so that a damaged photo is left out and is no error."""
    return photo_count > MAX_PHOTOS


def natural(name: str) -> list[str | int]:
    """Returns a key that sorts 2 before 10."""
    parts = re.split(r"(\d{1,99})", name.lower())  # Text and digits take turns.
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def listed_below(folder: Path, paths: list[Path]) -> str:
    """Lists the first few of some files, by their paths below a folder."""
    return some_of([path.relative_to(folder).as_posix() for path in paths])


def read_folder(folder: Path) -> Folder:
    """Returns one file for each shot in a folder, in order, and logs what it passes over."""
    photos: list[Path] = []
    passed_over: list[Path] = []
    files = list(_files_below(folder))
    for neighbours in files:
        photo_stems = {path.stem for path in neighbours if path.suffix.lower() in SUFFIXES}
        for path in neighbours:
            if path.suffix.lower() not in _SIDECARS:
                (photos if _is_photo(path, photo_stems) else passed_over).append(path)
    shot_count = len({(path.parent, original_stem(path)) for path in photos})
    if shot_count > MAX_FOLDER_PHOTOS:
        raise UserError(f"{folder}: this folder holds more than {MAX_FOLDER_PHOTOS:,} photos; name a part of it")

    damaged = dict.fromkeys(_damaged(photos, spares_damaged(shot_count)))
    photos = [path for path in photos if path not in damaged]
    if not photos:
        only = f", only {listed_below(folder, [*damaged, *passed_over])}" if damaged or passed_over else ""
        raise UserError(f"{folder}: this folder holds no photos{only}")
    times = capture_times(photos, itertools.chain(*files))
    shots = one_for_each_shot(photos, times)

    if passed_over:
        names = listed_below(folder, passed_over)
        _log.warning("Passed over, as no photos that can be read or as raw files and backups: %s", names)
    copies = {file: shot for shot, own in shots.items() for file in own if file != shot}
    if copies:
        _log.warning("Passed over, since another file is of the same shot: %s", listed_below(folder, sorted(copies)))

    by_original_name = sorted(shots, key=lambda shot: _name_order(shots[shot][0]))
    shot_times = _shot_times(shots, times)
    return Folder(folder, _in_capture_order(folder, by_original_name, shot_times), shot_times, list(damaged), copies)


def _files_below(folder: Path) -> Iterator[list[Path]]:
    """Yields the files of a folder and of each folder below it, by name. A link to a folder is not followed."""

    def pass_over(error: OSError) -> None:
        if error.filename == os.fspath(folder):
            raise error
        _log.warning("Passed over %s: %s", error.filename, error.strerror)

    entries = 0
    for parent, folders, names in os.walk(folder, onerror=pass_over):
        entries += len(folders) + len(names)
        if entries > _MAX_FOLDER_ENTRIES:
            raise UserError(f"{folder}: this folder holds more than {_MAX_FOLDER_ENTRIES:,} files; name a part of it")
        folders[:] = sorted((name for name in folders if not name.startswith(_HIDDEN)), key=natural)
        yield sorted((Path(parent, name) for name in names if not name.startswith(_HIDDEN)), key=_name_order)


def _damaged(photos: list[Path], spared: bool) -> Iterator[Path]:
    """Yields the photos whose headers cannot be read. Unless those are `spared`, the first is an error."""
    for path in photos:
        try:
            with opened(path):
                pass
        except UserError:
            if not spared:
                raise
            yield path


def _shot_times(shots: Mapping[Path, list[Path]], times: Mapping[Path, datetime]) -> dict[Path, datetime]:
    """Gives each shot the time of its original if it can, since an edit may have lost the time or changed it."""
    shot_times = {}
    for shot, files in shots.items():
        file_times = [times[path] for path in files if path in times]
        if file_times:
            shot_times[shot] = file_times[0]
    return shot_times


def _name_order(path: Path) -> tuple[list[list[str | int]], list[str | int], str]:
    """Returns a key to sort by folder and name. The suffix comes last, or `X (1).jpeg` would be before `X.jpeg`."""
    return [natural(part) for part in path.parent.parts], natural(path.stem), path.name


def _is_photo(path: Path, photo_stems: set[str]) -> bool:
    """Says whether a file is a photo.

    A file with a photo's suffix is one, and so must open. Any other is one if it opens, with two exceptions.
    One that is named after a photo is its raw file or its backup. And a TIFF under another suffix is a raw file, of
    which Pillow would read the thumbnail.
    """
    if path.suffix.lower() in SUFFIXES:
        return True
    if any(path.name[: dot.start()] in photo_stems for dot in re.finditer(r"\.", path.name)):
        return False
    try:
        with opened(path) as image:
            return image.format != "TIFF" or not path.suffix
    except UserError:
        return False


def _in_capture_order(folder: Path, by_name: list[Path], times: Mapping[Path, datetime]) -> list[Path]:
    """Sorts the photos by their times. One with no time follows the photo that it follows by name."""
    untimed = [path for path in by_name if path not in times]
    if not times:
        _log.info("%s: in name order, since no photo has a capture time.", folder)
    elif untimed:
        _log.info("%s: in capture order; placed by name, for want of a time: %s", folder, listed_below(folder, untimed))
    else:
        _log.info("%s: in capture order.", folder)

    sort_times = {}
    previous_time = datetime.min.replace(tzinfo=UTC)
    for path in by_name:
        sort_times[path] = times.get(path, previous_time)
        previous_time = sort_times[path]
    return sorted(by_name, key=lambda path: sort_times[path])
