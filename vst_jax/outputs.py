"""The one rule for all that a command writes: our own earlier output may be replaced, and anything else needs
`--overwrite`. What the new output has no need to replace is never touched.
"""

import contextlib
import dataclasses
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from vst_jax import buckets
from vst_jax.errors import UserError
from vst_jax.files import DRAFT, PathLike, as_path, replacing

_SEAL_BYTES = 33  # The 32 bits of a CRC, and a line break.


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


@dataclasses.dataclass(frozen=True)
class FolderLayout:
    """Tells our files in a folder from those that the user keeps beside them."""

    marker: str  # The file that readers look for. It is there only while the folder is whole.
    names: str  # A pattern for the relative name of every file that we ever write there.


@contextlib.contextmanager
def folder(target: PathLike, layout: FolderLayout, overwrite: bool = False) -> Iterator[Path]:
    """Yields a folder to fill. If the block succeeds, its files take the place of our earlier ones in `target`.

    The new files first go to a draft inside `target`, so the earlier ones stay until the new ones are all there. A
    draft that a killed process left also shows that the files beside it are ours.
    """
    path = as_path(target)
    names = _names_in(path)
    if not (overwrite or layout.marker in names or any(map(_is_draft, names))):
        for name in filter(re.compile(layout.names).fullmatch, names):
            raise _not_ours(path / name)
    in_bucket, is_new = buckets.holds(path), not path.exists()
    if not in_bucket:
        path.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(DRAFT, ".", None if in_bucket else path))
    try:
        yield draft
        if in_bucket:
            buckets.upload(draft, path / draft.name)
    except BaseException:
        shutil.rmtree(draft)
        if is_new and not in_bucket and not any(path.iterdir()):
            path.rmdir()
        raise
    _move_in(path / draft.name, path, layout)
    shutil.rmtree(draft, ignore_errors=True)


def _is_draft(name: str) -> bool:
    return name.partition("/")[0].endswith(DRAFT)


def _names_in(path: Path) -> list[str]:
    """The relative names of the files at any depth."""
    if buckets.holds(path):
        return list(buckets.listing(path))
    return sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if not file.is_dir())


def _move_in(draft: Path, target: Path, layout: FolderLayout) -> None:
    """Readers never see a mix of old and new, since the marker goes first and comes back last."""
    old, new = _names_in(target), set(_names_in(draft))
    stale = [name for name in old if re.fullmatch(layout.names, name) and name not in new]
    drafts = {name.partition("/")[0] for name in old if _is_draft(name)}
    if buckets.holds(target):
        buckets.delete(target, [layout.marker, *stale])
        buckets.copy(draft, target, new - {layout.marker})
        buckets.copy(draft, target, [layout.marker])
        for name in drafts:
            buckets.remove(target / name)
        return
    for name in new.intersection(old):
        shutil.copymode(target / name, draft / name)
    for name in (layout.marker, *stale):
        (target / name).unlink(missing_ok=True)
    for name in (*(new - {layout.marker}), layout.marker):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(draft / name, target / name)
    for name in drafts:
        shutil.rmtree(target / name)
