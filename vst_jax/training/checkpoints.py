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
from vst_jax.training.state import Checkpoint
from vst_jax.types.trees import Params, PyTree

_MARKER = "_CHECKPOINT_METADATA"  # A checkpoint is whole if it has this file.


def _checkpointer() -> ocp.Checkpointer:
    leader_alone = ocp.options.MultiprocessingOptions(active_processes={0})
    handler = ocp.StandardCheckpointHandler(multiprocessing_options=leader_alone)
    return ocp.Checkpointer(handler, multiprocessing_options=leader_alone)


def _numbered_folders(folder: Path) -> dict[int, Path]:
    paths = folder.iterdir() if folder.exists() else ()
    return {int(path.name): path for path in paths if path.name.isdecimal()}


def by_step(folder: Path) -> dict[int, Path]:
    """Returns the whole checkpoints in a stage's folder, by their steps."""
    return {step: path for step, path in _numbered_folders(folder).items() if (path / _MARKER).exists()}


def _read(path: Path, like: PyTree = None) -> PyTree:
    with tempfile.TemporaryDirectory() as copy, contextlib.closing(_checkpointer()) as checkpointer:
        if buckets.holds(path):
            buckets.download(path, Path(copy))
        try:
            folder = copy if buckets.holds(path) else path.resolve()
            return checkpointer.restore(folder, args=ocp.args.StandardRestore(like))
        except Exception as error:  # Orbax and TensorStore raise many kinds.
            raise UserError(f"{path}: cannot be read ({_cause(error)}); delete it to go on without it") from error


def read_params(path: Path) -> Params:
    """Returns the trained parameters in one checkpoint."""
    return Checkpoint.from_tree(_read(path)).state.params


class Checkpoints:
    """The checkpoints of one stage. Every host calls each method."""

    def __init__(self, folder: Path, writer: ThreadPoolExecutor, check_held: Callable[[], None]) -> None:
        self._folder = folder
        self._writer = writer
        self._check_held = check_held
        self._saving: Future[None] | None = None

    def latest(self) -> int:
        """Returns the step of the last whole checkpoint, or 0 if there is none."""
        return hosts.from_leader(lambda: max(by_step(self._folder), default=0))

    def restore(self, step: int, like: Checkpoint) -> Checkpoint:
        """Returns the checkpoint of a step, which must have the shapes of `like`."""
        template = like.to_tree()
        on_leader = hosts.on_leader(lambda: _read(self._folder / str(step), template))
        return Checkpoint.from_tree(hosts.broadcast(on_leader or template))

    def save(self, step: int, checkpoint: Checkpoint, keep: Collection[int]) -> None:
        """Starts to write a checkpoint. Once it is whole, all others are deleted but those of the steps in `keep`."""
        if self._saving:
            self._saving.result()
        if hosts.leads():
            self._saving = self._writer.submit(self._write, step, checkpoint.to_tree(), {step, *keep})

    def wait(self) -> None:
        """Waits until the last save has ended, and raises its error on every host."""
        hosts.together(lambda: self._saving and self._saving.result())

    def _write(self, step: int, tree: PyTree, keep: set[int]) -> None:
        self._check_held()
        path = self._folder / str(step)
        try:
            with replacing(path, _MARKER) as draft, contextlib.closing(_checkpointer()) as checkpointer:
                # This is asked first, since TensorStore fails noisily, with its other writes still under way.
                if shutil.disk_usage(draft.parent).free < sum(array.nbytes for array in jax.tree.leaves(tree)):
                    raise OSError(errno.ENOSPC, "")
                checkpointer.save(draft, args=ocp.args.StandardSave(tree))
        except Exception as error:
            raise UserError(f"{path}: cannot be written ({_cause(error)}); earlier checkpoints are whole") from error
        for old_step, old_path in _numbered_folders(self._folder).items():
            if old_step not in keep:
                _delete(old_path)


def _delete(path: Path) -> None:
    """Removes the marker first, so that half a checkpoint never passes for a whole one."""
    if buckets.holds(path):
        buckets.remove(path, _MARKER)
    else:
        (path / _MARKER).unlink(missing_ok=True)
        shutil.rmtree(path)


def _cause(error: Exception) -> str:
    """Returns the system's few words, which TensorStore wraps in a page of its own."""
    code = re.search(r"(?:OS error |os_error_code=.|Errno )(\d+)", str(error))
    return os.strerror(int(code[1])) if code else str(error)[:200]


@contextlib.contextmanager
def open_checkpoints(folder: Path, check_held: Callable[[], None]) -> Iterator[Checkpoints]:
    """Opens a stage's checkpoints. Whatever ends the block, a save that is under way gets to finish."""
    with ThreadPoolExecutor(1) as writer:
        yield Checkpoints(folder, writer, check_held)
