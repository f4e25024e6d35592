"""Times two functions in turn, so that a change in the machine's load falls on both."""

import dataclasses
import statistics
import time
from collections.abc import Callable


@dataclasses.dataclass(frozen=True)
class Row:
    case: str
    ours: float  # Median seconds.
    peer: float
    peer_name: str
    ratio: float  # Above 1, we are faster.
    first_run: float  # Ours, with compilation.


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(case: str, ours: Callable[[], object], peer: Callable[[], object], peer_name: str, repeats: int) -> Row:
    (first_run, _), *runs = [(_seconds(ours), _seconds(peer)) for _ in range(repeats + 1)]
    own, other = map(statistics.median, zip(*runs, strict=True))
    return Row(case, own, other, peer_name, other / own, first_run)
