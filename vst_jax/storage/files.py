"""Reading JSON, writing without ever leaving half a file, and where caches live. A path may be a `gs://` one."""

import atexit
import collections
import contextlib
import functools
import hashlib
import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from vst_jax.errors import UserError
from vst_jax.storage import buckets

PathLike = str | os.PathLike[str]
DRAFT = ".vst-draft"  # Ends the name of a folder that an output is made in, and that only a killed process leaves.
_PIECE = 4096  # Bytes.


def as_path(path: PathLike, *names: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise UserError(f"a path must be a string or a Path, not {type(path).__name__}")
    return (buckets.path(path) if buckets.holds(path) else Path(path)).joinpath(*names)


def absolute(path: PathLike, *names: str) -> Path:
    joined = as_path(path, *names)
    return joined if buckets.holds(joined) else joined.resolve()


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
    """The folder of cached embeddings, weights and programs. Deleting it loses only time."""
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return _writable(Path(os.environ.get("VST_JAX_CACHE") or Path(home, "vst_jax")))


@functools.cache
def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        message = "%s: %s, so nothing is cached for the next run; set VST_JAX_CACHE to another folder."
        logging.getLogger(__name__).warning(message, folder, error.strerror)
        atexit.register(shutil.rmtree, folder := Path(tempfile.mkdtemp()), ignore_errors=True)
    return folder


def file_identity(path: Path) -> str:
    """Changes when the file does, without reading it: VIST's photos are 315 GB."""
    status = path.stat()
    return f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"


def sampled_digest(path: Path) -> str:
    """Tells files apart by their size and three small pieces. It is quick, and the same for a copy on any machine."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in (0, size // 2, max(size - _PIECE, 0)):
            file.seek(start)
            digest.update(file.read(_PIECE))
    return digest.hexdigest()


def read_json_values(path: PathLike) -> list[Any]:
    """One value for a JSON file, and one a line for JSON Lines."""
    try:
        data = as_path(path).read_bytes()
        text, values, place = data.decode(json.detect_encoding(data)), [], 0
        del data
        while start := _VALUE.search(text, place):
            value, place = _DECODER.raw_decode(text, start.start())
            values.append(value)
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or 'not found'}") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON or JSON Lines in Unicode ({error})") from error
    return values


def read_json(path: PathLike) -> Any:
    if len(values := read_json_values(path)) != 1:
        raise UserError(f"{path}: must hold one JSON value, and holds {len(values)}")
    return values[0]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):  # `json` would keep the last, and say nothing.
        raise ValueError(f"key {collections.Counter(key for key, _ in pairs).most_common(1)[0][0]!r} comes twice")
    return found


_DECODER, _VALUE = json.JSONDecoder(object_pairs_hook=_object), re.compile(r"[^\s\ufeff]")


def as_id(value: Any) -> str:
    """The same for 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


@contextlib.contextmanager
def replacing(target: PathLike, marker: str | None = None) -> Iterator[Path]:
    """Yields a path to fill with a file or a folder, which becomes `target` only if the block succeeds.

    Whatever is at `target` is lost, so a place that a user names goes through `outputs`. A bucket gets a folder file by
    file, so name as `marker` the file that readers look for: it is there only while the folder is whole.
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
        if draft.is_file() and target.is_file():
            shutil.copymode(target, draft)
        if draft.is_dir() and target.is_dir():
            shutil.move(target, Path(scratch) / f"{target.name}.old")
        draft.replace(target)


def write_json(path: PathLike, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
