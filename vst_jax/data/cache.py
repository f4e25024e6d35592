"""Embeddings kept on disk, so that an interrupted or repeated `prepare` does not compute them again."""

import contextlib
import hashlib
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from vst_jax.backbones import hub
from vst_jax.errors import UserError
from vst_jax.parallel import hosts
from vst_jax.parallel.threads import prefetch_map, thread_map
from vst_jax.storage.files import cache_dir, file_identity

_CHUNK = 240  # Items a device between commits.
_VERSION = 2  # Goes up when our own code would embed an item otherwise.
_SELECT = "SELECT vector, checksum FROM vectors WHERE key = ?"


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, checksum INT)")
            yield database
    except sqlite3.DatabaseError as error:
        raise UserError(f"{path}: this cache cannot be used ({error}); delete it, which loses only time") from error


def cached_embeddings[Item, Loaded](
    model: Path,
    dtype: str,
    kind: str,
    items: Mapping[str, Item],
    identify: Callable[[Item], str],
    load: Callable[[Item], Loaded | None],
    embed: Callable[[Sequence[Loaded]], np.ndarray],
) -> dict[str, np.ndarray]:
    """The embedding of each item, by its name. Items that `load` answers with None are left out.

    Every host gives the same names, embeds its share, and gets all. It loads the next items while the device works.
    """
    if not items:
        return {}
    identity = [_VERSION, kind, dtype, *map(file_identity, hub.files_in(model))]
    digest = hashlib.sha256(str(identity).encode()).hexdigest()[:24]
    # A file for each host, since hosts may share a home folder, and SQLite does not lock over a network.
    path = cache_dir() / "embeddings" / f"{digest}{'' if hosts.leads() else f'.{jax.process_index()}'}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    names, size = list(items), _CHUNK * jax.device_count()
    found: dict[str, np.ndarray] = {}
    with _opened(path) as database, tqdm(desc=f"embedding {kind}", total=len(items)) as progress:

        def look_up(start: int) -> tuple[dict[str, bytes], dict[str, np.ndarray]]:
            own = hosts.own_share(names[start : start + size])
            keys = {name: os.fsencode(identify(items[name])) for name in own}  # A file's name need not be Unicode.
            rows = {name: database.execute(_SELECT, (key,)).fetchone() for name, key in keys.items()}
            whole = {name: row[0] for name, row in rows.items() if row and row[1] == zlib.crc32(row[0])}
            return keys, {name: np.frombuffer(blob, np.float32) for name, blob in whole.items()}

        def load_rest(chunk: tuple[dict[str, bytes], dict[str, np.ndarray]]) -> tuple[Any, ...]:
            missing = [name for name in chunk[0] if name not in chunk[1]]
            loaded = zip(missing, thread_map(load, [items[name] for name in missing]), strict=True)
            return *chunk, {name: value for name, value in loaded if value is not None}

        for keys, vectors, loaded in prefetch_map(load_rest, map(look_up, range(0, len(names), size)), 1):
            vectors |= zip(loaded, embed(list(loaded.values())) if loaded else (), strict=True)
            with database:
                blobs = {keys[name]: vectors[name].tobytes() for name in loaded}
                rows = [(key, blob, zlib.crc32(blob)) for key, blob in blobs.items()]
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
            for share in hosts.gather(vectors):
                found |= share
            progress.update(min(size, len(names) - progress.n))
    return {name: found[name] for name in names if name in found}
