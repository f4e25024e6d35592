"""Reads JSON, writes without ever leaving half a file, and locates the cache. A path may be a `gs://` one."""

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
import platformdirs

from vst_jax.errors import UserError
from vst_jax.storage import buckets

PathLike = str | os.PathLike[str]
# This ends the name of a folder that an output is made in, and that only a killed process leaves.
DRAFT = ".vst-draft"
_SAMPLE_BYTES = 4096
_VALUE_START = re.compile(r"[^\s\ufeff]")  # White space and byte order marks may lie between values.
_log = logging.getLogger(__name__)


def as_path(path: PathLike, *names: str) -> Path:
    """Returns a path on the disk or in a bucket, with `names` joined to it."""
    if not isinstance(path, str | os.PathLike):
        raise UserError(f"a path must be a string or a Path, not {type(path).__name__}")
    base = buckets.path(path) if buckets.holds(path) else Path(path)
    return base.joinpath(*names)


def absolute(path: PathLike, *names: str) -> Path:
    """Returns a path with `names` joined to it, made absolute and with its links resolved."""
    joined = as_path(path, *names)
    return joined if buckets.holds(joined) else joined.resolve()


def on_disk(folder: PathLike) -> Path:
    """Returns the folder itself or, if it is in a bucket, a cached copy of it as it is now."""
    if not buckets.holds(folder):
        return Path(folder)
    folder = as_path(folder)
    files = buckets.listing(folder)
    if not files:
        raise UserError(f"{folder}: no such folder")
    digest = hashlib.sha256(f"{folder} {files}".encode()).hexdigest()[:24]
    copy = cache_dir() / "buckets" / digest
    with filelock.FileLock(copy.with_suffix(".lock")):
        if not copy.exists():
            with replacing(copy) as draft:
                buckets.download(folder, draft)
    return copy


def cache_dir() -> Path:
    """Returns the folder of cached embeddings, weights and programs. Deleting it loses only time."""
    folder = os.environ.get("VST_JAX_CACHE") or platformdirs.user_cache_path("vst_jax", appauthor=False)
    return _writable_or_temporary(Path(folder))


@functools.cache
def _writable_or_temporary(folder: Path) -> Path:
    """Returns the folder if it can be written to, and else one that lasts as long as this process."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        _log.warning(
            "%s: %s, so nothing is cached for the next run; set VST_JAX_CACHE to another folder.",
            folder,
            error.strerror,
        )
        temporary = Path(tempfile.mkdtemp())
        atexit.register(shutil.rmtree, temporary, ignore_errors=True)
        return temporary
    return folder


def file_identity(path: Path) -> str:
    """Returns a text that changes when the file does, without reading the file: VIST's photos are 315 GB."""
    status = path.stat()
    return f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"


def sampled_digest(path: Path) -> str:
    """Returns a digest of a file's size and of three small pieces of it.

    It is quick, and the same for a copy on any machine.
    """
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in (0, size // 2, max(size - _SAMPLE_BYTES, 0)):
            file.seek(start)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def read_json_values(path: PathLike) -> list[Any]:
    """Reads the one value of a JSON file, or the value on each line of a JSON Lines file."""
    try:
        return _parse_json_values(_read_unicode(path))
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or 'not found'}") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON or JSON Lines in Unicode ({error})") from error


def read_json_rows(path: PathLike) -> list[Any]:
    """Reads the lines of a JSON Lines file, or the items of a JSON file that holds one list."""
    values = read_json_values(path)
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def read_json(path: PathLike) -> Any:
    """Reads a file that must hold exactly one JSON value."""
    values = read_json_values(path)
    if len(values) != 1:
        raise UserError(f"{path}: must hold one JSON value, and holds {len(values)}")
    return values[0]


def _read_unicode(path: PathLike) -> str:
    """Reads a text in whichever of UTF-8, UTF-16 and UTF-32 it is in."""
    data = as_path(path).read_bytes()
    return data.decode(json.detect_encoding(data))


def _parse_json_values(text: str) -> list[Any]:
    decoder = json.JSONDecoder(object_pairs_hook=_dict_without_repeats)
    values = []
    position = 0
    while match := _VALUE_START.search(text, position):
        value, position = decoder.raw_decode(text, match.start())
        values.append(value)
    return values


def _dict_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuses a key that comes twice, where `json` would keep the last and say nothing."""
    entries = dict(pairs)
    if len(entries) < len(pairs):
        [(repeated, _)] = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"key {repeated!r} comes twice")
    return entries


def as_id(value: Any) -> str:
    """Returns an id as text, which is the same for 7, 7.0 and "7"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).strip()


@contextlib.contextmanager
def replacing(target: PathLike, marker: str | None = None) -> Iterator[Path]:
    """Yields a path to fill with a file or a folder, which becomes `target` only if the block succeeds.

    Whatever is at `target` is lost, so a place that a user names goes through `outputs`. A bucket gets a folder file by
    file, so name as `marker` the file that readers look for: it is there only while the folder is whole.
    """
    if buckets.holds(target):
        target = as_path(target)
        with tempfile.TemporaryDirectory(suffix=DRAFT) as scratch:
            draft = Path(scratch, target.name)
            yield draft
            buckets.upload(draft, target, marker)
        return

    named = Path(target)
    if named.exists() and not (named.is_file() or named.is_dir()):
        raise UserError(f"{target}: is a device or a pipe, which cannot be replaced; name a file")
    target = named.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(suffix=DRAFT, prefix=f".{target.name}.", dir=target.parent) as scratch:
        draft = Path(scratch) / target.name
        yield draft
        if draft.is_file() and target.is_file():
            shutil.copymode(target, draft)
        if draft.is_dir() and target.is_dir():
            shutil.move(target, Path(scratch) / f"{target.name}.old")
        draft.replace(target)


def write_json(path: PathLike, value: Any) -> None:
    """Writes a value as JSON, in the place of whatever is at `path`."""
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
