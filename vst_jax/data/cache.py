"""Keeps embeddings on disk, so that an interrupted or repeated `prepare` or `tell` does not compute them again."""

import contextlib
import dataclasses
import hashlib
import itertools
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import jax
import numpy as np
from tqdm import tqdm

from vst_jax.backbones import hub
from vst_jax.errors import UserError
from vst_jax.parallel import hosts
from vst_jax.parallel.threads import prefetch_map, thread_map
from vst_jax.photos.reading import Photo
from vst_jax.storage.files import cache_dir, file_identity, sampled_digest

_CHUNK_PER_DEVICE = 240  # Each device embeds this many items between two commits.
_VERSION = 2  # This goes up when our own code would embed an item otherwise.
_LOCK_TIMEOUT_SECONDS = 60


@dataclasses.dataclass(frozen=True)
class _Chunk:
    """The items that this host handles between two commits: the keys of all, and the vectors of the cached ones."""

    keys: dict[str, bytes]
    cached: dict[str, np.ndarray]


def model_identity(model: Path, dtype: str) -> list[str]:
    """Returns texts that change when a model's results would."""
    return [dtype, *map(file_identity, hub.files_in(model))]


def _database_name(kind: str, made_by: Sequence[str]) -> str:
    """Returns the name of the file for one kind of item, as one model embeds it."""
    identity = [_VERSION, kind, *made_by]
    digest = hashlib.sha256(str(identity).encode()).hexdigest()[:24]
    # Each host has its own file, since hosts may share a home folder, and SQLite does not lock over a network.
    host_suffix = "" if hosts.leads() else f".{jax.process_index()}"
    return f"{digest}{host_suffix}.sqlite"


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, checksum INT)")
            yield database
    except sqlite3.DatabaseError as error:
        raise UserError(f"{path}: this cache cannot be used ({error}); delete it, which loses only time") from error


def _read_vectors[Name](database: sqlite3.Connection, keys: Mapping[Name, bytes]) -> dict[Name, np.ndarray]:
    """Returns the stored vector of each name that has an undamaged one under its key."""
    vectors = {}
    for name, key in keys.items():
        row = database.execute("SELECT vector, checksum FROM vectors WHERE key = ?", (key,)).fetchone()
        if row is None:
            continue
        blob, checksum = row
        if checksum == zlib.crc32(blob):
            vectors[name] = np.frombuffer(blob, np.float32)
    return vectors


def _write_vectors[Name](
    database: sqlite3.Connection, keys: Mapping[Name, bytes], vectors: Mapping[Name, np.ndarray]
) -> None:
    """Stores each vector under the key of its name, in one transaction."""
    blobs = {keys[name]: vector.tobytes() for name, vector in vectors.items()}
    rows = [(key, blob, zlib.crc32(blob)) for key, blob in blobs.items()]
    with database:
        database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)


def cached_for_photos(
    kind: str, made_by: Sequence[str], photos: Sequence[Photo], compute: Callable[[Sequence[int]], Iterable[np.ndarray]]
) -> list[np.ndarray]:
    """Returns a float32 vector for each of a user's photos, and computes only those that are not cached.

    A file is known by samples of its content and the time of its last change, so the cache holds no name. Nothing is
    kept for a photo that is no file, nor is an empty vector.

    Args:
        kind: What the vectors are, such as "captions".
        made_by: Texts that change when `compute` would give other vectors.
        photos: The photos.
        compute: Gives a vector for each of some places among the photos.
    """
    keys = {}
    for place, photo in enumerate(photos):
        if isinstance(photo, str | os.PathLike):
            with contextlib.suppress(OSError):  # It is for `compute` to say what is wrong with the file.
                keys[place] = f"{sampled_digest(Path(photo))} {Path(photo).stat().st_mtime_ns}".encode()
    folder = cache_dir() / "photos"
    folder.mkdir(mode=0o700, exist_ok=True)  # What a user's photos show is not for the machine's other users.
    with _opened(folder / _database_name(kind, made_by)) as database:
        vectors = _read_vectors(database, keys)
        missing = [place for place in range(len(photos)) if place not in vectors]
        for places in itertools.batched(missing, _CHUNK_PER_DEVICE * jax.local_device_count()):
            vectors |= zip(places, (np.asarray(vector, np.float32) for vector in compute(places)), strict=True)
            to_keep = [place for place in places if place in keys and vectors[place].size]
            _write_vectors(database, keys, {place: vectors[place] for place in to_keep})
    return [vectors[place] for place in range(len(photos))]


def cached_embeddings[Item, Loaded](
    model: Path,
    dtype: str,
    kind: str,
    items: Mapping[str, Item],
    identify: Callable[[Item], str],
    load: Callable[[Item], Loaded | None],
    embed: Callable[[Sequence[Loaded]], np.ndarray],
) -> dict[str, np.ndarray]:
    """Returns the embedding of each item, by its name.

    Every host gives the same names, embeds its shard, and gets all. It loads the next items while the device works.

    Args:
        model: The folder of the model that embeds.
        dtype: The type that it computes in.
        kind: What the items are, such as "photos".
        items: The items, by their names.
        identify: Gives an item's key, which must change when the item does.
        load: Prepares an item for `embed`, or answers None to have it left out.
        embed: Gives a vector for each loaded item.
    """
    if not items:
        return {}
    path = cache_dir() / "embeddings" / _database_name(kind, model_identity(model, dtype))
    path.parent.mkdir(parents=True, exist_ok=True)
    names = list(items)
    chunk_size = _CHUNK_PER_DEVICE * jax.device_count()

    def look_up(database: sqlite3.Connection, start: int) -> _Chunk:
        host_names = hosts.own_share(names[start : start + chunk_size])
        # A file's name need not be Unicode.
        keys = {name: os.fsencode(identify(items[name])) for name in host_names}
        return _Chunk(keys, cached=_read_vectors(database, keys))

    def load_missing(chunk: _Chunk) -> tuple[_Chunk, dict[str, Loaded]]:
        missing = [name for name in chunk.keys if name not in chunk.cached]
        values = thread_map(load, [items[name] for name in missing])
        return chunk, {name: value for name, value in zip(missing, values, strict=True) if value is not None}

    embeddings: dict[str, np.ndarray] = {}
    with _opened(path) as database, tqdm(desc=f"embedding {kind}", total=len(items)) as progress:
        chunks = (look_up(database, start) for start in range(0, len(names), chunk_size))
        for chunk, loaded in prefetch_map(load_missing, chunks, depth=1):
            vectors = embed(list(loaded.values())) if loaded else ()
            embedded = dict(zip(loaded, vectors, strict=True))
            _write_vectors(database, chunk.keys, embedded)
            for shard in hosts.gather(chunk.cached | embedded):
                embeddings |= shard
            progress.update(min(chunk_size, len(names) - progress.n))
    return {name: embeddings[name] for name in names if name in embeddings}
