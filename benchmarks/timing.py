"""Times our side and the peers in turn, so that a change in the machine's load falls on all.

Each side lives in a process of its own, so that its memory is its own and no side's threads spin while another runs.
"""

import contextlib
import dataclasses
import multiprocessing
import os
import pkgutil
import re
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

_held: list[Any] = []  # In a side's process, this holds the object that does its work.


@dataclasses.dataclass(frozen=True)
class Row:
    """One line of a benchmark's table, which sets our result beside one peer's."""

    case: str
    ours: float  # This is the median in seconds, unless the case names another unit.
    peer: float
    peer_name: str
    ratio: float  # Above 1, we are better.
    compiling: float | None = None  # What our first run took beyond the median.
    ours_gb: float | None = None  # The peak memory: the device's if it is a GPU, and else the process's.
    peer_gb: float | None = None
    of_limit: float | None = None  # The least time that this machine could take, over ours.


class Measurement(NamedTuple):
    """What one call returned, and what it cost."""

    result: Any
    seconds: float
    peak_gb: float


def _peak_gigabytes() -> float:
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 1e9
    jax = sys.modules.get("jax")
    device_stats = jax.local_devices()[0].memory_stats() if jax else None
    if device_stats:
        return device_stats["peak_bytes_in_use"] / 1e9
    (kilobytes,) = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return max(int(kilobytes), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) * 1024 / 1e9


def _measure(work: Callable[..., Any], *arguments: Any) -> Measurement:
    Path("/proc/self/clear_refs").write_text("5")  # This resets the process's peak memory.
    start = time.perf_counter()
    result = work(*arguments)
    seconds = time.perf_counter() - start
    return Measurement(result, seconds, _peak_gigabytes())


def _new_process() -> ProcessPoolExecutor:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Several processes share a GPU.
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Measurement:
    """Calls a function in a process of its own, and measures the call."""
    with _new_process() as pool:
        return pool.submit(_measure, work, *arguments).result()


def _hold(class_name: str, *arguments: Any) -> None:
    _held.append(pkgutil.resolve_name(f"benchmarks.{class_name}")(*arguments))


def _call_held(method: str, *arguments: Any) -> Any:
    return getattr(_held[0], method)(*arguments)


@dataclasses.dataclass(frozen=True)
class Side:
    """One contender of a benchmark, which is an object in a process of its own."""

    name: str
    pool: ProcessPoolExecutor

    def measure(self, method: str, *arguments: Any) -> Measurement:
        """Calls a method of the object, and measures the call."""
        return self.pool.submit(_measure, _call_held, method, *arguments).result()

    def __call__(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the object, and returns its result."""
        return self.measure(method, *arguments).result


@contextlib.contextmanager
def sides(*specs: tuple[Any, ...]) -> Iterator[list[Side]]:
    """Starts a side for each spec, and stops them all at the end.

    Args:
        *specs: Each has the side's name, its class as `module:Class` below `benchmarks`, and that class's arguments.
            The class is given by its name, so that no side imports another's library.
    """
    with contextlib.ExitStack() as stack:
        started = []
        loading = []
        for name, class_name, *arguments in specs:
            pool = stack.enter_context(_new_process())
            started.append(Side(name, pool))
            loading.append(pool.submit(_hold, class_name, *arguments))
        for future in loading:
            future.result()
        yield started


def compare(
    case: str,
    contenders: Sequence[Side],
    work: tuple[Any, ...],
    repeats: int,
    floor: float | None = None,
    lead_in: bool = False,
    peers_warm: bool = False,
) -> list[Row]:
    """Times the same work on every side, and returns a row for each peer, fastest first.

    Args:
        case: The name of the rows.
        contenders: Our side, and then the peers.
        work: The name of a method that every side has, and its arguments.
        repeats: The number of timed runs of each side, after one to warm up.
        floor: The least seconds that this machine could take.
        lead_in: Put an untimed run directly before each timed one, as a step of a long run has. After a pause, a
            virtual machine has to fetch its freed memory back, and caches are cold.
        peers_warm: Spare the peers their run to warm up.
    """
    ours, *peers = contenders
    first_seconds = ours.measure(*work).seconds
    if not peers_warm:
        for peer in peers:
            peer.measure(*work)

    runs: list[list[Measurement]] = [[] for _ in contenders]
    for _ in range(repeats):
        for side, side_runs in zip(contenders, runs, strict=True):
            if lead_in:
                side.measure(*work)
            side_runs.append(side.measure(*work))

    our_runs, *all_peer_runs = runs
    our_seconds = statistics.median(run.seconds for run in our_runs)
    rows = []
    for peer, peer_runs in zip(peers, all_peer_runs, strict=True):
        peer_seconds = statistics.median(run.seconds for run in peer_runs)
        row = Row(
            case=case,
            ours=our_seconds,
            peer=peer_seconds,
            peer_name=peer.name,
            ratio=peer_seconds / our_seconds,
            compiling=max(first_seconds - our_seconds, 0),
            ours_gb=max(run.peak_gb for run in our_runs),
            peer_gb=max(run.peak_gb for run in peer_runs),
            of_limit=None if floor is None else floor / our_seconds,
        )
        rows.append(row)
    return sorted(rows, key=lambda row: row.peer)


def within(case: str, ours: float, limit: float) -> Row:
    """Returns the row of a result that has a limit in place of a peer."""
    return Row(case, ours, limit, "the limit", limit / ours)
