"""A JSON Lines file with a line for each job, which a run adds to as it goes and which a later run continues."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import filelock

from vst_jax.errors import UserError
from vst_jax.storage import buckets
from vst_jax.storage.files import PathLike, replacing

_LINE_START = b'{"id": '


class ResultLines:
    """The open file. A line has the job's `id`, and then its result or an `error`."""

    def __init__(self, file: BinaryIO, done: set[str]) -> None:
        self._file = file
        self.done = done  # The ids of the jobs that an earlier run finished.

    def add(self, job_id: str, values: Mapping[str, object]) -> None:
        """Appends a line, which a killed process does not lose once this has returned."""
        self._file.write(json.dumps({"id": job_id, **values}).encode() + b"\n")
        self._file.flush()


@contextlib.contextmanager
def continued(target: PathLike, result_key: str, overwrite: bool = False) -> Iterator[ResultLines]:
    """Opens a file of results for adding to, and keeps other runs from it.

    The lines of errors go, since their jobs are tried again, and so does a last line that a killed run left unfinished.

    Args:
        target: The file, which need not exist.
        result_key: A field that every result has. A file with any other line is the user's, and is refused.
        overwrite: Start anew, whatever the file holds.
    """
    path = Path(target)
    if buckets.holds(target) or (path.exists() and not path.is_file()):
        raise UserError(f"{target}: must be a file on a disk, so that lines can be added to it")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path.with_name(f".{path.name}.lock")).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"{target}: another run is writing to it") from None
    with lock:
        done = set()
        with replacing(path) as draft, draft.open("wb") as kept:
            if path.exists() and not overwrite:
                for job_id, line in _results_in(path, result_key):
                    done.add(job_id)
                    kept.write(line)
        with path.open("ab") as file:
            yield ResultLines(file, done)


def _results_in(path: Path, result_key: str) -> Iterator[tuple[str, bytes]]:
    """Yields each line that holds a result, with its id."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                values = json.loads(line)
            except ValueError:
                is_torn = not line.endswith(b"\n") and _LINE_START.startswith(line[: len(_LINE_START)])
                if is_torn or not line.strip():
                    continue
                values = None
            match values:
                case {"id": str(job_id), **others} if result_key in others:
                    yield job_id, line.rstrip() + b"\n"
                case {"id": str(), "error": str(), **others} if not others:
                    continue
                case _:
                    raise UserError(f"{path}: vst_jax did not write line {number}; name another, or give --overwrite")
