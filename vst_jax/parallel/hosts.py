"""Runs several processes as one program, on JAX's distributed runtime.

Host 0, the leader, does all the writing. Every function here but `leads` must be called by every host, in the same
order. With one host they cost nothing.
"""

import contextlib
import dataclasses
import itertools
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from flax import serialization
from jax.experimental import multihost_utils

from vst_jax.errors import UserError, describe
from vst_jax.types.trees import PyTree

_LOST_CONTACT = re.compile("gloo|nccl|coordination service|socket closed|by peer", re.IGNORECASE)
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_EXIT_DELAY = 5  # A failed host waits this many seconds for the others to fail too, before it leaves them.
_MIN_MESSAGE_BYTES = 4096
_step_numbers = itertools.count()


@dataclasses.dataclass(frozen=True)
class Cluster:
    """The settings by which a process finds the others. The default is to run alone."""

    coordinator: str | None = None  # This is the HOST:PORT of process 0.
    processes: int | None = None
    process_id: int | None = None
    detect_cluster: bool = False  # This lets JAX find all three, as it can on a TPU pod.
    peer_timeout: int = 100  # A process counts as lost after this many seconds of silence.

    def settings(self) -> dict[str, Any] | None:
        """Returns the arguments of `jax.distributed.initialize`, or None if the process runs alone."""
        if self.peer_timeout < 1:
            raise UserError(f"--peer_timeout is {self.peer_timeout}; it must be at least 1")
        settings: dict[str, Any] = {"heartbeat_timeout_seconds": self.peer_timeout}
        if self.coordinator is None and self.processes is None and self.process_id is None:
            return settings if self.detect_cluster else None
        if self.coordinator is None or self.processes is None or self.process_id is None or self.detect_cluster:
            raise UserError("give --coordinator, --processes and --process_id together, or --detect_cluster alone")
        if not 0 <= self.process_id < self.processes:
            raise UserError(f"--process_id is {self.process_id}; it must lie between 0 and --processes less one")
        address = re.fullmatch(r"(?P<host>\S+):\d{1,5}", self.coordinator)
        if not address:
            raise UserError(f"--coordinator is {self.coordinator!r}; it must be HOST:PORT")
        if address["host"] in _LOOPBACK_HOSTS:
            settings["coordinator_bind_address"] = self.coordinator  # JAX would listen on every interface.
        return settings | {
            "coordinator_address": self.coordinator,
            "num_processes": self.processes,
            "process_id": self.process_id,
            "cluster_detection_method": "deactivate",
        }


@contextlib.contextmanager
def joined(cluster: Cluster, trains: bool = False) -> Iterator[None]:
    """Runs a whole command in the cluster. If it fails, the process ends within seconds, and so do the others.

    Args:
        cluster: How this process finds the others.
        trains: Whether the command runs the training loop, which handles SIGTERM through `watching_sigterm`.
    """
    settings = cluster.settings()
    if settings is None:
        yield
        return
    # The service takes SIGTERM over, and only the training loop asks it.
    jax.config.update("jax_enable_preemption_service", trains)
    jax.distributed.initialize(**settings)
    if not leads():
        os.environ["TQDM_DISABLE"] = "1"
    try:
        yield
    except BaseException as error:
        _exit_soon()
        if not isinstance(error, UserError) and _LOST_CONTACT.search(str(error)):
            cause = str(error).splitlines()[0][-200:]
            raise UserError(f"lost contact with another host ({cause}); the same command again resumes") from error
        raise


def _exit_soon() -> None:
    """Ends the process by force. At a normal exit, JAX waits minutes for hosts that may be waiting for this one."""

    def exit_now() -> None:
        sys.stderr.flush()
        os._exit(1)

    timer = threading.Timer(_EXIT_DELAY, exit_now)
    timer.daemon = True
    timer.start()


def leads() -> bool:
    """Says whether this host is the leader."""
    return jax.process_index() == 0


def own_share[Item](items: Sequence[Item]) -> Sequence[Item]:
    """Returns this host's part of a sequence that all hosts have."""
    return items[jax.process_index() :: jax.process_count()]


def gather(value: Any) -> list[Any]:
    """Returns every host's value, in host order. A value is made of dicts, lists, arrays, numbers and strings."""
    if jax.process_count() == 1:
        return [value]
    message = np.frombuffer(serialization.msgpack_serialize({"value": value}), np.uint8)
    sizes = multihost_utils.process_allgather(np.int32(len(message)))
    # Padding to a power of two gives few sizes, and so few compilations.
    padded_size = max(_MIN_MESSAGE_BYTES, 1 << int(sizes.max()).bit_length())
    rows = multihost_utils.process_allgather(np.pad(message, (0, padded_size - len(message))))
    messages = [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]
    return [serialization.msgpack_restore(received)["value"] for received in messages]


def together[Result](work: Callable[[], Result]) -> Result:
    """Does `work` on each host. A user's mistake on any host is raised on all."""
    try:
        result = work()
    except (UserError, OSError) as error:
        gather(describe(error))
        raise
    for host, mistake in enumerate(gather(None)):
        if mistake:
            raise UserError(f"on host {host}: {mistake}")
    return result


def on_leader[Result](work: Callable[[], Result]) -> Result | None:
    """Does `work` on the leader. The other hosts wait for it, and get None."""
    return together(work if leads() else lambda: None)


def from_leader[Result](work: Callable[[], Result]) -> Result:
    """Does `work` on the leader, and gives all hosts its result, which `gather` must be able to send."""
    return gather(on_leader(work))[0]


def broadcast(tree: PyTree) -> PyTree:
    """Gives all hosts the leader's arrays. The other hosts must pass arrays of the same shapes."""
    if jax.process_count() == 1:
        return tree
    # The arrays go one at a time, to spare the devices' memory.
    return jax.tree.map(multihost_utils.broadcast_one_to_all, tree)


@contextlib.contextmanager
def watching_sigterm() -> Iterator[Callable[[], bool]]:
    """Yields a function to call after each step. It is true, at the same step on all hosts, once any had a SIGTERM."""
    if jax.distributed.is_initialized():
        yield lambda: multihost_utils.reached_preemption_sync_point(next(_step_numbers))
        return
    heard = threading.Event()
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # No other thread may set a handler.
            previous_handler = signal.signal(signal.SIGTERM, lambda *_: heard.set())
            stack.callback(signal.signal, signal.SIGTERM, previous_handler)
        yield heard.is_set
