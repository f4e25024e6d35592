"""Finds the files of a folder that are one shot: an edited copy and its original, or a HEIC and its JPEG."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from vst_jax.errors import UserError
from vst_jax.photos.looks import look_alike
from vst_jax.photos.reading import opened

# This matches what editors and exports add to a name.
_EDIT_MARK = re.compile(
    r"(?<=^img_)e(?=\d)"  # That is the E of an iPhone's IMG_E1234,
    r"|[-_ ]\(?(?:edit(?:ed|ado)?|bearbeitet|modifié|modificato|bewerkt)\)?"  # or "-edited" in several languages,
    r"(?:[-_]v?\d)?"  # perhaps with a version,
    r"(?=\(\d+\)$|$)"  # at the end of the name or before a last "(1)".
)
# A copy's name may add any other word, but a number would be the next shot of a burst.
_ADDITION = re.compile(r"(?:[-_ ]+[^\W\d]+|~\d)")


def original_stem(path: Path) -> str:
    """Returns a file's name without its suffix, its letter case and any mark of an edit."""
    return _EDIT_MARK.sub("", _folded_stem(path))


def one_for_each_shot(paths: Sequence[Path], times: Mapping[Path, datetime]) -> dict[Path, list[Path]]:
    """Returns the file to tell each shot from, with all of the shot's files, the original first."""
    shots: dict[tuple[Path, str], list[list[Path]]] = {}  # They are listed under their original's folder and stem.
    for path in sorted(paths, key=_originals_first):
        stem = _folded_stem(path)
        shorter_stems = [stem[:end] for end in range(len(stem)) if _ADDITION.fullmatch(stem, end)]
        stems = dict.fromkeys([original_stem(path), *shorter_stems, stem])
        namesakes = (files for name in stems for files in shots.get((path.parent, name), ()))
        shot = next((files for files in namesakes if _is_copy(path, files[0], times)), None)
        if shot:
            shot.append(path)
        else:
            shots.setdefault((path.parent, stem), []).append([path])
    return {_best_file(files): files for namesakes in shots.values() for files in namesakes}


def _originals_first(path: Path) -> tuple[int, bool]:
    """Returns a key that sorts an original before its copies, which have longer names or are exported as JPEG."""
    return len(path.stem), path.suffix.lower() in (".jpg", ".jpeg")


def _best_file(files: list[Path]) -> Path:
    """Returns the file to tell a shot from. Of equally good ones, it is the last."""
    if len(files) == 1:
        return files[0]
    return max(reversed(files), key=_merit)


def _folded_stem(path: Path) -> str:
    return unicodedata.normalize("NFC", path.stem).casefold()


def _merit(path: Path) -> tuple[bool, int]:
    """Returns a key that is greatest for an edited copy, and then for the largest."""
    is_edited = bool(_EDIT_MARK.search(_folded_stem(path)))
    with opened(path) as image:
        return is_edited, image.width * image.height


def _is_copy(path: Path, original: Path, times: Mapping[Path, datetime]) -> bool:
    """Says whether a file is a copy of another, whose name is like its own.

    A marked edit may be cropped past recognition. Any other copy must look like its original, unless it has the very
    same stem and time.
    """
    has_same_stem = _folded_stem(path) == _folded_stem(original)
    if not has_same_stem and original_stem(path) == _folded_stem(original):
        return True
    if path in times and original in times:
        if abs((times[path] - times[original]).total_seconds()) >= 1:
            return False
        if has_same_stem:
            return True
    try:
        return look_alike(path, original)
    except UserError:  # A damaged file counts as a shot of its own, and is reported with those.
        return False
