"""Writes a command's outputs, all under one rule for what they may replace.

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

_SEAL_BYTES = 33  # A seal is the 32 bits of a CRC, and a line break.
_LEDGER = ".written.json"  # This lists the files that we wrote in a folder, each with its mark.
_MARKED_BYTES = 1 << 20  # A file's mark covers this much of its start.


def _not_ours(path: PathLike) -> UserError:
    return UserError(f"{path}: is there already, and is not as vst_jax wrote it; name another, or give --overwrite")


def _seal(body: bytes) -> bytes:
    """Encodes a checksum in spaces and tabs, which JSON, JSON Lines and HTML all allow at their end."""
    bits = f"{zlib.crc32(body):032b}\n"
    return bits.translate(str.maketrans("01", " \t")).encode()


def _may_be_replaced(path: Path) -> bool:
    """Says whether a file is empty, or is ours. It is ours while its seal fits, so an edited one is the user's."""
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _SEAL_BYTES, 0))
        seal = file.read()
        if seal.strip():  # This settles it without reading what may be a video.
            return False
        file.seek(0)
        body = file.read(size - len(seal))
    return size == 0 or seal == _seal(body)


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
    in_bucket = buckets.holds(path)
    is_new = not path.exists()
    if not in_bucket:
        path.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(suffix=DRAFT, prefix=".", dir=None if in_bucket else path))
    try:
        yield draft
        new_marks = {name: _mark(draft / name) for name in _names_in(draft)}
        present = set(_names_in(path))
        our_marks = _our_files(path, present, marker, new_marks)
        in_the_way = (present & new_marks.keys()) - our_marks.keys()
        if in_the_way and not overwrite:
            raise _not_ours(path / min(in_the_way))
        if in_bucket:
            buckets.upload(draft, path / draft.name)
    except BaseException:
        shutil.rmtree(draft)
        if is_new and not in_bucket and not any(path.iterdir()):
            path.rmdir()
        raise

    # While both are listed, a run that is killed leaves nothing that the next one would take for the user's.
    write_json(path / _LEDGER, [*our_marks.items(), *new_marks.items()])
    _move_in(path / draft.name, path, marker, new=set(new_marks), stale=our_marks.keys() - new_marks.keys())
    write_json(path / _LEDGER, list(new_marks.items()))
    shutil.rmtree(draft)
    _remove_drafts(path)


def has_users_file(target: PathLike, name: str) -> bool:
    """Says whether a folder has a file of this name that we did not write, or that has been edited since."""
    path = as_path(target)
    return (path / name).exists() and name not in _our_files(path, set(_names_in(path)), marker="", new=())


def _remove_drafts(path: Path) -> None:
    """Removes the drafts in a folder, also those that a killed run left."""
    if buckets.holds(path):
        buckets.delete(path, (name for name in buckets.listing(path) if name.partition("/")[0].endswith(DRAFT)))
        return
    for draft in path.glob(f".*{DRAFT}"):
        shutil.rmtree(draft)


def _names_in(path: Path) -> list[str]:
    """Returns the relative names of the files at any depth."""
    if buckets.holds(path):
        return list(buckets.listing(path))
    return sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())


def _mark(path: Path) -> str:
    """Returns a text that changes with any edit to a text file, without reading all of a file of weights."""
    with path.open("rb") as file:
        start = file.read(_MARKED_BYTES)
        size = file.seek(0, os.SEEK_END)
    return f"{size} {zlib.crc32(start)}"


def _our_files(path: Path, present: set[str], marker: str, new: Collection[str]) -> dict[str, str]:
    """Returns the marks of the files in a folder that are still as we wrote them."""
    if _LEDGER in present:
        ledger = read_json(path / _LEDGER)
        return {name: mark for name, mark in ledger if name in present and _mark(path / name) == mark}
    # Format version 1 has no ledger. There, a whole folder's files are ours if we write the same names again.
    if marker not in present:
        return {}
    return {name: _mark(path / name) for name in new if name in present}


def _move_in(draft: Path, target: Path, marker: str, new: set[str], stale: set[str]) -> None:
    """Moves the `new` files from `draft` to `target`, and deletes the `stale` ones there.

    Readers never see a mix of old and new, since the marker goes first and comes back last.
    """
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
