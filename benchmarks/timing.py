"""Times ours and the peers in turn, so that a change in the machine's load falls on all.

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
from typing import Any

_held: list[Any] = []  # In a side's process, the object that does its work.


@dataclasses.dataclass(frozen=True)
class Row:
    case: str
    ours: float  # Median seconds, unless the case names another unit.
    peer: float
    peer_name: str
    ratio: float  # Above 1, we are better.
    compiling: float | None = None  # What our first run took beyond the median.
    ours_gb: float | None = None  # Peak memory: the device's if it is a GPU, else the process's.
    peer_gb: float | None = None
    of_limit: float | None = None  # The least time that this machine could take, over ours.


def _peak_gigabytes() -> float:
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 1e9
    if (jax := sys.modules.get("jax")) and (device := jax.local_devices()[0].memory_stats()):
        return device["peak_bytes_in_use"] / 1e9
    (kilobytes,) = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return max(int(kilobytes), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) * 1024 / 1e9


def _measured(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float, float]:
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak anew.
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start, _peak_gigabytes()


def _process() -> ProcessPoolExecutor:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Several processes share a GPU.
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_new_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float, float]:
    """The result, the seconds, and the peak memory in GB."""
    with _process() as pool:
        return pool.submit(_measured, work, *arguments).result()


def _hold(kind: str, *arguments: Any) -> None:
    _held.append(pkgutil.resolve_name(f"benchmarks.{kind}")(*arguments))


def _call(method: str, *arguments: Any) -> Any:
    return getattr(_held[0], method)(*arguments)


@dataclasses.dataclass(frozen=True)
class Side:
    name: str
    pool: ProcessPoolExecutor

    def measure(self, method: str, *arguments: Any) -> tuple[Any, float, float]:
        return self.pool.submit(_measured, _call, method, *arguments).result()

    def __call__(self, method: str, *arguments: Any) -> Any:
        return self.measure(method, *arguments)[0]


@contextlib.contextmanager
def sides(*each: tuple[Any, ...]) -> Iterator[list[Side]]:
    """From a name, a class as `module:Class`, and its arguments. By name, so that no side imports another's library."""
    with contextlib.ExitStack() as stack:
        made = [Side(name, stack.enter_context(_process())) for name, *_ in each]
        for started in [side.pool.submit(_hold, *rest) for side, (_, *rest) in zip(made, each, strict=True)]:
            started.result()
        yield made


def compare(
    case: str,
    contenders: Sequence[Side],
    work: tuple[Any, ...],
    repeats: int,
    floor: float | None = None,
    lead_in: bool = False,
    peers_warm: bool = False,
) -> list[Row]:
    """A row for each peer, fastest first. Ours is the first contender; `work` is a method and its arguments.

    With `lead_in` each timed run directly follows an untimed one, as a step of a long run does: after a pause, a
    virtual machine has to fetch its freed memory back, and caches are cold. `peers_warm` spares the peers their
    first run.
    """

    def turn(side: Side) -> tuple[float, float]:
        if lead_in:
            side.measure(*work)
        return side.measure(*work)[1:]

    first, *_ = (side.measure(*work)[1] for side in (contenders[:1] if peers_warm else contenders))
    rounds = [list(map(turn, contenders)) for _ in range(repeats)]
    seconds = [statistics.median(took for took, _ in runs) for runs in zip(*rounds, strict=True)]
    peaks = [max(peak for _, peak in runs) for runs in zip(*rounds, strict=True)]
    own, compiling = seconds[0], max(first - seconds[0], 0)
    rows = [
        Row(case, own, other, side.name, other / own, compiling, peaks[0], peak, floor and floor / own)
        for side, other, peak in list(zip(contenders, seconds, peaks, strict=True))[1:]
    ]
    return sorted(rows, key=lambda row: row.peer)


def within(case: str, ours: float, limit: float) -> Row:
    """For a figure that has a limit in place of a peer."""
    return Row(case, ours, limit, "the limit", limit / ours)
