"""Finds the files of a folder that are one shot: an edited copy and its original, or a HEIC and its JPEG."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from vst_jax.data.photos import look_alike

# What editors and exports add to a name: "-edited" in several languages, or the E of an iPhone's IMG_E1234.
_EDIT_MARK = re.compile(r"(?<=^img_)e(?=\d)|[-_ ]\(?(?:edit|bearbeitet|modifi|bewerkt)[^\W\d]*\)?(?:-\d)?$")
_ADDITION = re.compile(r"[-_ ][^\W\d]+|~\d")  # Any other word. A number in its place is the next shot of a burst.


def one_for_each_shot(paths: Sequence[Path], times: Mapping[Path, datetime]) -> dict[Path, list[Path]]:
    """Returns the file to tell each shot from, the edited one if there is one, with all of the shot's files."""
    shots: list[list[Path]] = []
    for path in sorted(paths, key=lambda path: (len(path.stem), path.suffix.lower() in (".jpg", ".jpeg"))):
        shot = next((files for files in shots if _is_copy(path, files[0], times)), None)
        if shot:
            shot.append(path)
        else:
            shots.append([path])
    return {files[-1]: files for files in shots}


def _is_copy(path: Path, original: Path, times: Mapping[Path, datetime]) -> bool:
    stem, original_stem = path.stem.casefold(), original.stem.casefold()
    if stem != original_stem and _EDIT_MARK.sub("", stem) == original_stem:
        return True
    addition = stem.removeprefix(original_stem)
    if not stem.startswith(original_stem) or (addition and not _ADDITION.fullmatch(addition)):
        return False
    if path in times and original in times:
        same_second = abs((times[path] - times[original]).total_seconds()) < 1
        return same_second and (not addition or look_alike(path, original))
    return look_alike(path, original)
