"""Orbax checkpoints of one stage: the latest and the best, written by the leader while training goes on.

A checkpoint holds whole arrays, so it opens on any number of devices and hosts, which need share no disk.
"""

import contextlib
import errno
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import jax
import orbax.checkpoint as ocp

from vst_jax.errors import UserError
from vst_jax.parallel import hosts
from vst_jax.storage import buckets
from vst_jax.storage.files import replacing
from vst_jax.types.trees import PyTree

_MARKER = "_CHECKPOINT_METADATA"


def _checkpointer() -> ocp.Checkpointer:
    alone = ocp.options.MultiprocessingOptions(active_processes={0})
    handler = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _numbered(folder: Path) -> dict[int, Path]:
    return {int(path.name): path for path in (folder.iterdir() if folder.exists() else ()) if path.name.isdecimal()}


def whole_ones(folder: Path) -> dict[int, Path]:
    """A stage's checkpoints, by their steps."""
    return {step: path for step, path in _numbered(folder).items() if (path / _MARKER).exists()}


def read(path: Path, like: PyTree = None) -> PyTree:
    with tempfile.TemporaryDirectory() as copy, contextlib.closing(_checkpointer()) as checkpointer:
        if buckets.holds(path):
            buckets.download(path, Path(copy))
        try:
            folder = copy if buckets.holds(path) else path.resolve()
            return checkpointer.restore(folder, args=ocp.args.StandardRestore(like))
        except Exception as error:  # Orbax and TensorStore raise many kinds.
            raise UserError(f"{path}: cannot be read ({_cause(error)}); delete it to go on without it") from error


class Checkpoints:
    """Every host calls each method."""

    def __init__(self, folder: Path, writer: ThreadPoolExecutor, check_held: Callable[[], None]) -> None:
        self._folder, self._writer, self._check_held = folder, writer, check_held
        self._saving: Future[None] | None = None

    def latest(self) -> int:
        """The step of the last whole checkpoint, or 0."""
        return hosts.from_leader(lambda: max(whole_ones(self._folder), default=0))

    def restore(self, step: int, like: PyTree) -> PyTree:
        return hosts.broadcast(hosts.on_leader(lambda: read(self._folder / str(step), like)) or like)

    def save(self, step: int, state: PyTree, keep: Collection[int]) -> None:
        """Starts to write `state`, in host memory. Once it is whole, all others go but those in `keep`."""
        if self._saving:
            self._saving.result()
        if hosts.leads():
            self._saving = self._writer.submit(self._write, step, state, {step, *keep})

    def wait(self) -> None:
        hosts.together(lambda: self._saving and self._saving.result())

    def _write(self, step: int, state: PyTree, keep: set[int]) -> None:
        self._check_held()
        path = self._folder / str(step)
        try:
            with replacing(path, _MARKER) as draft, contextlib.closing(_checkpointer()) as checkpointer:
                # Asked first, since TensorStore fails noisily, with its other writes still under way.
                if shutil.disk_usage(draft.parent).free < sum(array.nbytes for array in jax.tree.leaves(state)):
                    raise OSError(errno.ENOSPC, "")
                checkpointer.save(draft, args=ocp.args.StandardSave(state))
        except Exception as error:
            raise UserError(f"{path}: cannot be written ({_cause(error)}); earlier checkpoints are whole") from error
        for old in (path for number, path in _numbered(self._folder).items() if number not in keep):
            if buckets.holds(old):
                buckets.remove(old, _MARKER)
            else:
                (old / _MARKER).unlink(missing_ok=True)
                shutil.rmtree(old)


def _cause(error: Exception) -> str:
    """TensorStore wraps the system's few words in a page of its own."""
    code = re.search(r"(?:OS error |os_error_code=.|Errno )(\d+)", str(error))
    return os.strerror(int(code[1])) if code else str(error)[:200]


@contextlib.contextmanager
def open_checkpoints(folder: Path, check_held: Callable[[], None]) -> Iterator[Checkpoints]:
    """Whatever ends the block, a save that is under way gets to finish."""
    with ThreadPoolExecutor(1) as writer:
        yield Checkpoints(folder, writer, check_held)
