"""Reading JSON, writing without ever leaving half a file, and where caches live."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

from vst_jax.errors import UserError

PathLike = str | os.PathLike[str]


def cache_dir() -> Path:
    """The folder of cached embeddings and compiled programs. Deleting it loses only time."""
    return Path(os.environ.get("VST_JAX_CACHE") or platformdirs.user_cache_dir("vst_jax"))


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise UserError(f"{path}: not valid JSON ({error})") from error


@contextlib.contextmanager
def replacing(target: PathLike) -> Iterator[Path]:
    """Yields a path to fill with a file or a folder, which becomes `target` only if the block succeeds.

    An unwritable place fails on entry, so enter before the long work.
    """
    if Path(target).exists() and not (Path(target).is_file() or Path(target).is_dir()):
        raise UserError(f"{target}: is a device or a pipe, which cannot be replaced; name a file")
    target = Path(target).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as scratch:
        draft = Path(scratch) / target.name
        yield draft
        if draft.is_dir() and target.is_dir():
            shutil.move(target, Path(scratch) / f"{target.name}.old")
        draft.replace(target)


def write_json(path: PathLike, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
