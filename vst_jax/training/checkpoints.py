"""Orbax checkpoints of one stage."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import orbax.checkpoint as ocp

from vst_jax.parallel import Tree


class Checkpoints:
    def __init__(self, manager: ocp.CheckpointManager) -> None:
        self._manager = manager

    def restore(self, fresh: Tree) -> tuple[int, Tree]:
        """The latest step and its state, or step 0 and `fresh`."""
        step = self._manager.latest_step()
        if step is None:
            return 0, fresh
        return step, self._manager.restore(step, args=ocp.args.StandardRestore(fresh))

    def save(self, step: int, state: Tree) -> None:
        """Returns once the state is copied; the writing goes on in the background."""
        self._manager.save(step, args=ocp.args.StandardSave(state), force=True)


@contextlib.contextmanager
def open_checkpoints(folder: Path) -> Iterator[Checkpoints]:
    """Keeps the latest checkpoint alone. An older one goes only when a newer is whole."""
    options = ocp.CheckpointManagerOptions(
        preservation_policy=ocp.checkpoint_managers.LatestN(1), cleanup_tmp_directories=True
    )
    with ocp.CheckpointManager(folder.resolve(), options=options) as manager:
        yield Checkpoints(manager)
