"""Finds the photos of the stories that are scored."""

from collections.abc import Sequence
from pathlib import Path

from vst_jax.errors import UserError
from vst_jax.evaluation.matching import Case
from vst_jax.storage.files import PathLike


def of_cases(cases: Sequence[Case], folder: PathLike) -> list[list[Path]]:
    """Returns the files of each story's photos, or none for a story that lacks any of them.

    A photo is named by its path from the folder, or by its id. A story that names no photos is taken to be of the first
    of its references' sequences that has all its files.
    """
    from vst_jax.data.photo_files import find_photos, without_notices  # This brings Pillow and its plug-ins.

    sequences = [
        [case.story.photos] if case.story.photos else [story.photos for story in case.references if story.photos]
        for case in cases
    ]
    if not any(sequences):
        raise UserError("--predictions: names no photos; give --references that do, such as VIST's folder")
    names = {name for own in sequences for photos in own for name in photos}
    files = {name: Path(folder, name) for name in names if Path(folder, name).is_file()}
    if ids := names - files.keys():
        files |= without_notices(find_photos(folder, ids.__contains__))
    whole = [next((photos for photos in own if all(name in files for name in photos)), ()) for own in sequences]
    if not any(whole):
        raise UserError(f"--photos {folder}: has all the photos of no story; {min(names - files.keys())} is missing")
    return [[files[name] for name in photos] for photos in whole]
