"""Finds the files of a folder that are one shot: an edited copy and its original, or a HEIC and its JPEG."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from vst_jax.photos.reading import look_alike, opened

# What editors and exports add to a name: "-edited" in several languages, or the E of an iPhone's IMG_E1234.
_EDIT_MARK = re.compile(
    r"(?<=^img_)e(?=\d)|[-_ ]\(?(?:edit(?:ed|ado)?|bearbeitet|modifié|modificato|bewerkt)\)?(?:[-_]v?\d)?(?=\(\d+\)$|$)"
)
_ADDITION = re.compile(r"(?:[-_ ]+[^\W\d]+|~\d)?")  # Any other word. A number would be the next shot of a burst.


def one_for_each_shot(paths: Sequence[Path], times: Mapping[Path, datetime]) -> dict[Path, list[Path]]:
    """Returns the file to tell each shot from, with all of the shot's files, the original first."""
    shots: list[list[Path]] = []
    for path in sorted(paths, key=lambda path: (len(path.stem), path.suffix.lower() in (".jpg", ".jpeg"))):
        shot = next((files for files in shots if _is_copy(path, files[0], times)), None)
        if shot:
            shot.append(path)
        else:
            shots.append([path])
    return {max(reversed(files), key=_merit) if files[1:] else files[0]: files for files in shots}


def _stem(path: Path) -> str:
    return unicodedata.normalize("NFC", path.stem).casefold()


def _merit(path: Path) -> tuple[bool, int]:
    """An edited copy comes before the others, and then the largest."""
    with opened(path) as image:
        return bool(_EDIT_MARK.search(_stem(path))), image.width * image.height


def _is_copy(path: Path, original: Path, times: Mapping[Path, datetime]) -> bool:
    """A marked edit may be cropped past recognition. Any other copy must look like its original."""
    stem, original_stem = _stem(path), _stem(original)
    if stem != original_stem and _EDIT_MARK.sub("", stem) == original_stem:
        return True
    if not (stem.startswith(original_stem) and _ADDITION.fullmatch(stem, len(original_stem))):
        return False
    if path in times and original in times and abs((times[path] - times[original]).total_seconds()) >= 1:
        return False
    return look_alike(path, original)
