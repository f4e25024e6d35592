"""Works with folders in Google Cloud Storage, which has no append, no atomic rename and no file lock."""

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

HEARTBEAT = 10.0  # A lease is renewed after this many seconds.
_BEATS_TO_LAPSE = 3  # A lease that misses this many renewals has lapsed.
_LOOKS_PER_BEAT = 5  # A claimant looks this often at the leases of others.
_log = logging.getLogger(__name__)


def holds(path: str | os.PathLike[str]) -> bool:
    """Says whether a path lies in a bucket."""
    return os.fspath(path).startswith("gs://")


def _storage() -> Any:
    """Returns the client that epath uses, with nothing remembered, since other hosts write too."""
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
    """Returns a path object for a `gs://` address, which `Path` itself would turn into `gs:/`."""
    from etils import epath

    bucket = os.fspath(url).split("/")[2]
    _check_access(bucket)
    return epath.Path(url)


def listing(folder: Path) -> dict[str, str]:
    """Returns the relative names of the files at any depth, each with a mark that changes when it is written."""
    prefix = f"{str(folder).removeprefix('gs://')}/"
    files = _storage().find(f"{folder}/", detail=True)
    return {
        name.removeprefix(prefix): f"{details['size']} {details.get('generation')}"
        for name, details in sorted(files.items())
        if name.startswith(prefix) and not name.endswith("/")
    }


def download(folder: Path, target: Path) -> None:
    """Copies all the files of a bucket's folder to a folder on the disk."""
    names = list(listing(folder))
    _storage().get([f"{folder}/{name}" for name in names], [str(target / name) for name in names])


def upload(source: Path, target: Path, marker: str | None = None) -> None:
    """Puts a file or a folder in the place of `target`. A folder has its `marker` file only while it is whole."""
    if source.is_file():
        _storage().put_file(str(source), str(target))
        return
    remove(target, marker)
    names = {file.relative_to(source).as_posix() for file in source.rglob("*") if file.is_file()}
    for group in (names - {marker}, names & {marker}):  # The marker comes last.
        if group:
            _storage().put([str(source / name) for name in group], [f"{target}/{name}" for name in group])


def copy(source: Path, target: Path, names: Iterable[str]) -> None:
    """Copies the named files from one folder of a bucket to another, without fetching them."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: _storage().cp_file(f"{source}/{name}", f"{target}/{name}"), names))


def delete(folder: Path, names: Iterable[str]) -> None:
    """Deletes those of the named files that are in the folder."""
    # The files go one by one, since `rm` would take a name with brackets for a pattern.
    with ThreadPoolExecutor() as pool:
        list(pool.map(_delete_file, (folder / name for name in names)))


def remove(folder: Path, marker: str | None = None) -> None:
    """Deletes all of a folder. Its `marker` file goes first, so that no reader takes the rest for whole."""
    names = listing(folder).keys()
    delete(folder, names & {marker})
    delete(folder, names - {marker})


def _delete_file(file: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        _storage().rm_file(str(file))


@contextlib.contextmanager
def lease(folder: Path, taken: UserError) -> Iterator[Callable[[], None]]:
    """Stands in for a lock, and yields a function that raises `taken` if the lease has been lost.

    Each claimant keeps rewriting a file of its own in `folder`. One that finds another's file watches it: a change
    means a living holder, and none a dead one. So no two clocks need agree.
    """
    own_file = folder / uuid.uuid4().hex
    released = threading.Event()

    def check() -> None:
        if own_file.name not in listing(folder):
            raise taken

    def keep_renewing() -> None:
        with contextlib.suppress(UserError):
            while not released.wait(HEARTBEAT):
                check()
                own_file.write_text(uuid.uuid4().hex)

    own_file.write_text("")
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        _outwait_other_claims(folder, own_file.name, taken)
        yield check
    finally:
        released.set()
        renewer.join()
        _delete_file(own_file)


def _outwait_other_claims(folder: Path, own_name: str, taken: UserError) -> None:
    """Waits for the other claims in a lease's folder to lapse, and deletes them. Raises `taken` if one is alive."""

    def other_claims() -> set[tuple[str, str]]:
        return {(name, mark) for name, mark in listing(folder).items() if name != own_name}

    claims = other_claims()
    deadline = time.monotonic() + _BEATS_TO_LAPSE * HEARTBEAT
    if claims:
        _log.info("Waiting to see whether the last run in %s is alive.", folder.parent)
    while claims and time.monotonic() < deadline:
        time.sleep(HEARTBEAT / _LOOKS_PER_BEAT)
        latest_claims = other_claims()
        if latest_claims - claims:  # A claim is new, or has been renewed.
            raise taken
        claims = latest_claims
    for name, _ in claims:
        _delete_file(folder / name)
