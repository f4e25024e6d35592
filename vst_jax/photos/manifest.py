"""Lists the albums of a folder of folders, or of a manifest, for `vst tell --each`."""

import collections
import dataclasses
from pathlib import Path

from vst_jax.errors import UserError
from vst_jax.photos.albums import Album, typed_path
from vst_jax.photos.folders import natural
from vst_jax.storage.files import PathLike, as_id, read_json_rows

_FIELDS = ("id", "photos", "about", "persona")


@dataclasses.dataclass(frozen=True)
class Entry:
    """One album of many. Its note and its voice, if it has them, take the place of those that all albums are given."""

    id: str
    photos: Album
    about: str | None = None
    persona: str | None = None


def list_entries(source: PathLike) -> list[Entry]:
    """Returns an album for each folder in a folder, or for each line of a manifest. No photo is opened yet."""
    path = Path(source)
    if path.is_dir():
        names = [folder.name for folder in path.iterdir() if folder.is_dir() and not folder.name.startswith(".")]
        entries = [Entry(name, path / name) for name in sorted(names, key=natural)]
    else:
        entries = [_entry(row, path, number) for number, row in enumerate(read_json_rows(path), 1)]
    if not entries:
        raise UserError(f"--each {source}: holds no albums; it takes a folder of folders, or a manifest")
    [(commonest, count)] = collections.Counter(entry.id for entry in entries).most_common(1)
    if count > 1:
        raise UserError(f"{source}: {count} albums have the id {commonest!r}")
    return entries


def _entry(row: object, manifest: Path, number: int) -> Entry:
    """Reads one line of a manifest, whose paths are relative to that file."""
    where = f"{manifest}: album {number}"
    if not isinstance(row, dict) or not isinstance(row.get("id"), str | int | float):
        raise UserError(f'{where} needs an "id"')
    unknown = sorted(row.keys() - set(_FIELDS))
    if unknown:
        raise UserError(f"{where} has {unknown[0]!r}, which is none of {', '.join(_FIELDS)}")
    paths = [row["photos"]] if isinstance(row.get("photos"), str) else row.get("photos")
    if not isinstance(paths, list) or not all(isinstance(path, str) and path for path in paths):
        raise UserError(f'{where} needs "photos": a folder, or a list of files')
    if not all(isinstance(row.get(name), str | None) for name in ("about", "persona")):
        raise UserError(f'{where}: its "about" and "persona" must be texts')
    photos = [typed_path(path, manifest) for path in paths]
    return Entry(as_id(row["id"]), photos, row.get("about") or None, row.get("persona") or None)
