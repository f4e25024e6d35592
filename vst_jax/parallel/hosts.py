"""Several processes as one program, on JAX's distributed runtime. Host 0, the leader, does all the writing.

Every function here but `leads` must be called by every host, in the same order. With one host they cost nothing.
"""

import contextlib
import dataclasses
import itertools
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from flax import serialization
from jax.experimental import multihost_utils

from vst_jax.errors import UserError, describe

_LOST = re.compile("gloo|nccl|coordination service|socket closed|by peer", re.IGNORECASE)
_PARTING = 5  # Seconds that a failed host waits for the others to fail too, before it leaves them.
_steps = itertools.count()


@dataclasses.dataclass(frozen=True)
class Cluster:
    """How a process finds the others. The default is to run alone."""

    coordinator: str | None = None  # HOST:PORT of process 0.
    processes: int | None = None
    process_id: int | None = None
    detect_cluster: bool = False  # Let JAX find all three, as it can on a TPU pod.
    peer_timeout: int = 100  # Seconds of silence after which a process counts as lost.

    def settings(self) -> dict[str, Any] | None:
        """The arguments of `jax.distributed.initialize`."""
        given = (self.coordinator, self.processes, self.process_id)
        common: dict[str, Any] = {"heartbeat_timeout_seconds": self.peer_timeout}
        if self.peer_timeout < 1:
            raise UserError(f"--peer_timeout is {self.peer_timeout}; it must be at least 1")
        if given == (None, None, None):
            return common if self.detect_cluster else None
        if self.coordinator is None or self.processes is None or self.process_id is None or self.detect_cluster:
            raise UserError("give --coordinator, --processes and --process_id together, or --detect_cluster alone")
        if not 0 <= self.process_id < self.processes:
            raise UserError(f"--process_id is {self.process_id}; it must lie between 0 and --processes less one")
        if not (address := re.fullmatch(r"(\S+):\d{1,5}", self.coordinator)):
            raise UserError(f"--coordinator is {self.coordinator!r}; it must be HOST:PORT")
        if address[1] in ("localhost", "127.0.0.1", "[::1]"):
            common["coordinator_bind_address"] = self.coordinator  # JAX would listen on every interface.
        names = ("coordinator_address", "num_processes", "process_id")
        return common | dict(zip(names, given, strict=True)) | {"cluster_detection_method": "deactivate"}


@contextlib.contextmanager
def joined(cluster: Cluster, trains: bool = False) -> Iterator[None]:
    """A command's whole life in a cluster. If it fails, the process ends within seconds, and so do the others."""
    if (settings := cluster.settings()) is None:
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
        # At exit JAX waits minutes for the other hosts, which may be waiting for this one's next step.
        parting = threading.Timer(_PARTING, lambda: (sys.stderr.flush(), os._exit(1)))
        parting.daemon = True
        parting.start()
        if not isinstance(error, UserError) and _LOST.search(str(error)):
            cause = str(error).splitlines()[0][-200:]
            raise UserError(f"lost contact with another host ({cause}); the same command again resumes") from error
        raise


def leads() -> bool:
    return jax.process_index() == 0


def own_share(items: Any) -> Any:
    """This host's part of a sequence that all hosts have."""
    return items[jax.process_index() :: jax.process_count()]


def gather(value: Any) -> list[Any]:
    """Every host's value, in the order of the hosts. It is made of dicts, lists, arrays, numbers and strings."""
    if jax.process_count() == 1:
        return [value]
    data = np.frombuffer(serialization.msgpack_serialize({"value": value}), np.uint8)
    sizes = multihost_utils.process_allgather(np.int32(len(data)))
    room = max(4096, 1 << int(sizes.max()).bit_length())  # Few sizes, and so few compilations.
    rows = multihost_utils.process_allgather(np.pad(data, (0, room - len(data))))
    return [serialization.msgpack_restore(row[:size].tobytes())["value"] for row, size in zip(rows, sizes, strict=True)]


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
    """The others wait, and get None."""
    return together(work if leads() else lambda: None)


def from_leader[Result](work: Callable[[], Result]) -> Result:
    """Does `work` on the leader, and gives all hosts its result, which `gather` must be able to send."""
    return gather(on_leader(work))[0]


def broadcast(tree: Any) -> Any:
    """The leader's arrays, one at a time to spare the devices' memory. The others give arrays of the same shapes."""
    return tree if jax.process_count() == 1 else jax.tree.map(multihost_utils.broadcast_one_to_all, tree)


@contextlib.contextmanager
def watching_sigterm() -> Iterator[Callable[[], bool]]:
    """Yields a function to call after each step. It is true, at the same step on all hosts, once any had a SIGTERM."""
    if jax.distributed.is_initialized():
        yield lambda: multihost_utils.reached_preemption_sync_point(next(_steps))
        return
    heard = threading.Event()
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: heard.set()))
        yield heard.is_set
