"""The one rule for all that a command writes.

A file may be replaced while it is as we wrote it, and any other needs `--overwrite`. A user's file that the new output
has no need to replace is never touched.
"""

import contextlib
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from vst_jax.errors import UserError
from vst_jax.storage import buckets
from vst_jax.storage.files import DRAFT, PathLike, as_path, read_json, replacing, write_json

_SEAL_BYTES = 33  # The 32 bits of a CRC, and a line break.
_LEDGER = ".written.json"  # Lists the files that we wrote in a folder, each with its mark.
_MARKED_BYTES = 1 << 20


def _not_ours(path: PathLike) -> UserError:
    return UserError(f"{path}: is there already, and is not as vst_jax wrote it; name another, or give --overwrite")


def _seal(body: bytes) -> bytes:
    """Spells a checksum in spaces and tabs, which JSON, JSON Lines and HTML all allow at their end."""
    return f"{zlib.crc32(body):032b}\n".translate(str.maketrans("01", " \t")).encode()


def _may_be_replaced(path: Path) -> bool:
    """A file is ours while its seal fits, so an edited one is the user's. An empty one has nothing to lose."""
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _SEAL_BYTES, 0))
        seal = file.read()
        if seal.strip():  # Known without reading what may be a video.
            return False
        file.seek(0)
        return not size or seal == _seal(file.read(size - len(seal)))


@contextlib.contextmanager
def text_file(target: PathLike, overwrite: bool = False) -> Iterator[Callable[[str], object]]:
    """Yields a function that takes the JSON or HTML, which becomes `target` only if the block succeeds.

    A place that cannot be used fails on entry, so enter before the long work.
    """
    path = as_path(target)

    def check() -> None:
        if path.is_dir():
            raise UserError(f"{target}: is a folder; name a file")
        if not overwrite and path.exists() and not _may_be_replaced(path):
            raise _not_ours(target)

    with replacing(target) as draft:

        def write(text: str) -> None:
            body = text.rstrip("\n").encode()
            draft.write_bytes(body + _seal(body))

        check()
        yield write
        check()  # The work may have taken hours.


@contextlib.contextmanager
def folder(target: PathLike, marker: str, overwrite: bool = False) -> Iterator[Path]:
    """Yields a folder to fill. If the block succeeds, its files take the place of our earlier ones in `target`.

    `marker` is the file that readers look for. The new files first go to a draft inside `target`, so the earlier ones
    stay until the new ones are all there.
    """
    path = as_path(target)
    in_bucket, is_new = buckets.holds(path), not path.exists()
    if not in_bucket:
        path.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(DRAFT, ".", None if in_bucket else path))
    try:
        yield draft
        new = {name: _mark(draft / name) for name in _names_in(draft)}
        present = set(_names_in(path))
        ours = _our_files(path, present, marker, new)
        if not overwrite and (theirs := sorted((present & new.keys()) - ours.keys())):
            raise _not_ours(path / theirs[0])
        if in_bucket:
            buckets.upload(draft, path / draft.name)
    except BaseException:
        shutil.rmtree(draft)
        if is_new and not in_bucket and not any(path.iterdir()):
            path.rmdir()
        raise
    # While both are listed, a run that is killed leaves nothing that the next one would take for the user's.
    write_json(path / _LEDGER, [*ours.items(), *new.items()])
    _move_in(path / draft.name, path, marker, set(new), ours.keys() - new.keys())
    write_json(path / _LEDGER, list(new.items()))
    shutil.rmtree(draft)
    _remove_drafts(path)


def _remove_drafts(path: Path) -> None:
    """Also removes those that a killed run left."""
    if buckets.holds(path):
        buckets.delete(path, (name for name in buckets.listing(path) if name.partition("/")[0].endswith(DRAFT)))
        return
    for draft in path.glob(f".*{DRAFT}"):
        shutil.rmtree(draft)


def _names_in(path: Path) -> list[str]:
    """The relative names of the files at any depth."""
    if buckets.holds(path):
        return list(buckets.listing(path))
    return sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())


def _mark(path: Path) -> str:
    """Changes with any edit to a text file, without reading all of a file of weights."""
    with path.open("rb") as file:
        start = file.read(_MARKED_BYTES)
        return f"{file.seek(0, os.SEEK_END)} {zlib.crc32(start)}"


def _our_files(path: Path, present: set[str], marker: str, new: Collection[str]) -> dict[str, str]:
    """Returns the marks of the files in a folder that are still as we wrote them."""
    if _LEDGER in present:
        return {
            name: mark for name, mark in read_json(path / _LEDGER) if name in present and _mark(path / name) == mark
        }
    # Format version 1 has no ledger. There, a whole folder's files are ours if we write the same names again.
    return {name: _mark(path / name) for name in new if name in present and marker in present}


def _move_in(draft: Path, target: Path, marker: str, new: set[str], stale: set[str]) -> None:
    """Readers never see a mix of old and new, since the marker goes first and comes back last."""
    if buckets.holds(target):
        buckets.delete(target, [marker, *stale])
        buckets.copy(draft, target, new - {marker})
        buckets.copy(draft, target, [marker])
        return
    for name in new:
        if (target / name).exists():
            shutil.copymode(target / name, draft / name)
    for name in (marker, *stale):
        (target / name).unlink(missing_ok=True)
    for name in (*(new - {marker}), marker):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(draft / name, target / name)
