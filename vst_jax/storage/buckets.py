"""Folders in Google Cloud Storage, which has no append, no atomic rename and no file lock."""

import contextlib
import functools
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from vst_jax.errors import UserError

HEARTBEAT = 10.0  # Seconds between the renewals of a lease. One that misses three has lapsed.


def holds(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).startswith("gs://")


def _storage() -> Any:
    """The client that epath uses, with nothing remembered: other hosts write too."""
    from etils.epath.backend import fsspec_backend

    storage = fsspec_backend.fs("gs://")
    storage.invalidate_cache()
    return storage


@functools.cache
def _check_access(bucket: str) -> None:
    try:
        _storage().ls(bucket)
    except Exception as error:  # The client's errors, and those of Google's sign-in, share no base class.
        raise UserError(f"gs://{bucket}: no such bucket, or no access to it ({error})") from error


def path(url: str | os.PathLike[str]) -> Any:
    """What `Path` would be, had it not turned `gs://` into `gs:/`."""
    from etils import epath

    _check_access(os.fspath(url).split("/")[2])
    return epath.Path(url)


def listing(folder: Path) -> dict[str, str]:
    """The files at any depth, by their relative names, each with a mark that changes when it is written."""
    prefix = f"{str(folder).removeprefix('gs://')}/"
    files = _storage().find(f"{folder}/", detail=True)
    return {
        name.removeprefix(prefix): f"{about['size']} {about.get('generation')}"
        for name, about in sorted(files.items())
        if name.startswith(prefix) and not name.endswith("/")
    }


def download(folder: Path, target: Path) -> None:
    names = list(listing(folder))
    _storage().get([f"{folder}/{name}" for name in names], [str(target / name) for name in names])


def upload(source: Path, target: Path, marker: str | None = None) -> None:
    """Puts a file or a folder in the place of `target`. A folder has its `marker` file only while it is whole."""
    if source.is_file():
        _storage().put_file(str(source), str(target))
        return
    remove(target, marker)
    names = {file.relative_to(source).as_posix() for file in source.rglob("*") if file.is_file()}
    for group in filter(None, (names - {marker}, names & {marker})):
        _storage().put([str(source / name) for name in group], [f"{target}/{name}" for name in group])


def copy(source: Path, target: Path, names: Iterable[str]) -> None:
    """Copies the named files from one folder of a bucket to another, without fetching them."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: _storage().cp_file(f"{source}/{name}", f"{target}/{name}"), names))


def delete(folder: Path, names: Iterable[str]) -> None:
    with ThreadPoolExecutor() as pool:  # One by one, since `rm` would take a name with brackets for a pattern.
        list(pool.map(_delete, (folder / name for name in names)))


def remove(folder: Path, marker: str | None = None) -> None:
    names = listing(folder).keys()
    delete(folder, names & {marker})
    delete(folder, names - {marker})


def _delete(file: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        _storage().rm_file(str(file))


@contextlib.contextmanager
def lease(folder: Path, taken: UserError) -> Iterator[Callable[[], None]]:
    """Stands in for a lock, and yields a function that raises `taken` if the lease has been lost.

    Each claimant keeps rewriting a file of its own in `folder`. One that finds another's file watches it: a change
    means a living holder, and none a dead one. So no two clocks need agree.
    """
    own, released = folder / uuid.uuid4().hex, threading.Event()

    def check() -> None:
        if own.name not in listing(folder):
            raise taken

    def renew() -> None:
        with contextlib.suppress(UserError):
            while not released.wait(HEARTBEAT):
                check()
                own.write_text(uuid.uuid4().hex)

    def others() -> set[tuple[str, str]]:
        return {entry for entry in listing(folder).items() if entry[0] != own.name}

    own.write_text("")
    heart = threading.Thread(target=renew, daemon=True)
    heart.start()
    try:
        found, deadline = others(), time.monotonic() + 3 * HEARTBEAT
        if found:
            logging.getLogger(__name__).info("Waiting to see whether the last run in %s is alive.", folder.parent)
        while found and time.monotonic() < deadline:
            time.sleep(HEARTBEAT / 5)
            if not (now := others()) <= found:
                raise taken
            found = now
        for name, _ in found:
            _delete(folder / name)
        yield check
    finally:
        released.set()
        heart.join()
        _delete(own)
