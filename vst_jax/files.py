"""Reading JSON, writing without ever leaving half a file, and where caches live. A path may be a `gs://` one."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from vst_jax import buckets
from vst_jax.errors import UserError

PathLike = str | os.PathLike[str]
DRAFT = ".vst-draft"  # Ends the name of a folder that `replacing` works in, and that only a killed process leaves.


def as_path(path: PathLike, *names: str) -> Path:
    return (buckets.path(path) if buckets.holds(path) else Path(path)).joinpath(*names)


def absolute(path: PathLike, *names: str) -> Path:
    return as_path(path, *names) if buckets.holds(path) else Path(path, *names).resolve()


def on_disk(folder: PathLike) -> Path:
    """The folder itself or, if it is in a bucket, a cached copy of it as it is now."""
    if not buckets.holds(folder):
        return Path(folder)
    folder = as_path(folder)
    if not (files := buckets.listing(folder)):
        raise UserError(f"{folder}: no such folder")
    copy = cache_dir() / "buckets" / hashlib.sha256(f"{folder} {files}".encode()).hexdigest()[:24]
    with filelock.FileLock(copy.with_suffix(".lock")):
        if not copy.exists():
            with replacing(copy) as draft:
                buckets.download(folder, draft)
    return copy


def cache_dir() -> Path:
    """The folder of cached embeddings and compiled programs. Deleting it loses only time."""
    return Path(
        os.environ.get("VST_JAX_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vst_jax")
    )


def file_identity(path: Path) -> str:
    """Changes when the file does, without reading it: VIST's photos are 315 GB."""
    status = path.stat()
    return f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(as_path(path).read_bytes())
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or 'not found'}") from error
    except ValueError as error:
        raise UserError(f"{path}: not valid JSON ({error})") from error


@contextlib.contextmanager
def replacing(target: PathLike, marker: str | None = None) -> Iterator[Path]:
    """Yields a path to fill with a file or a folder, which becomes `target` only if the block succeeds.

    An unwritable place fails on entry, so enter before the long work. A bucket gets a folder file by file, so name as
    `marker` the file that readers look for: it is there only while the folder is whole.
    """
    if buckets.holds(target):
        target = as_path(target)
        with tempfile.TemporaryDirectory(DRAFT) as scratch:
            yield Path(scratch, target.name)
            buckets.upload(Path(scratch, target.name), target, marker)
        return
    if Path(target).exists() and not (Path(target).is_file() or Path(target).is_dir()):
        raise UserError(f"{target}: is a device or a pipe, which cannot be replaced; name a file")
    target = Path(target).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(DRAFT, f".{target.name}.", target.parent) as scratch:
        draft = Path(scratch) / target.name
        yield draft
        if draft.is_dir() and target.is_dir():
            shutil.move(target, Path(scratch) / f"{target.name}.old")
        draft.replace(target)


def write_json(path: PathLike, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
