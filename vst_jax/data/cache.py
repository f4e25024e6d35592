"""Embeddings kept on disk, so that an interrupted or repeated `prepare` does not compute them again."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from vst_jax.files import cache_dir

Item = TypeVar("Item")
_CHUNK = 240  # Items between commits.


def file_identity(path: Path) -> str:
    """Changes when the file does, without reading it: VIST's photos are 315 GB."""
    status = path.stat()
    return f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"


def cached_embeddings(
    model: Path,
    dtype: str,
    kind: str,
    items: Mapping[str, Item],
    embed: Callable[[Sequence[Item]], Sequence[np.ndarray | None] | np.ndarray],
) -> dict[str, np.ndarray]:
    """The embedding of each item, by its key. Items that `embed` answers with None are left out."""
    identity = [kind, dtype, *map(file_identity, sorted(model.glob("*.safetensors")))]
    path = cache_dir() / "embeddings" / f"{hashlib.sha256(str(identity).encode()).hexdigest()[:24]}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
        rows = ((key, database.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone()) for key in items)
        found = {key: np.frombuffer(row[0], np.float32) for key, row in rows if row}
        missing = [key for key in items if key not in found]
        with tqdm(desc=f"embedding {kind}", total=len(items), initial=len(found), disable=not items) as progress:
            for start in range(0, len(missing), _CHUNK):
                keys = missing[start : start + _CHUNK]
                vectors = embed([items[key] for key in keys])
                fresh = {key: vector for key, vector in zip(keys, vectors, strict=True) if vector is not None}
                with database:
                    blobs = [(key, vector.tobytes()) for key, vector in fresh.items()]
                    database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", blobs)
                found |= fresh
                progress.update(len(keys))
    return found
