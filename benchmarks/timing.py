"""Times two functions in turn, so that a change in the machine's load falls on both."""

import dataclasses
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


@dataclasses.dataclass(frozen=True)
class Row:
    case: str
    ours: float  # Median seconds.
    peer: float
    peer_name: str
    ratio: float  # Above 1, we are faster.
    first_run: float = 0.0  # Ours, with compilation.


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(case: str, ours: Callable[[], object], peer: Callable[[], object], peer_name: str, repeats: int) -> Row:
    (first_run, _), *runs = [(_seconds(ours), _seconds(peer)) for _ in range(repeats + 1)]
    own, other = map(statistics.median, zip(*runs, strict=True))
    return Row(case, own, other, peer_name, other / own, first_run)


def peak_gigabytes() -> float:
    """The most memory that this process has held. Unlike `ru_maxrss`, it leaves out its parent's."""
    (kilobytes,) = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e9


def _measured(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float, float]:
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start, peak_gigabytes()


def in_new_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float, float]:
    """The result, the seconds, and the peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, work, *arguments).result()
