"""Runs the host's work on threads, so that it overlaps with other work."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def prefetch_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], depth: int = 2
) -> Iterator[Result]:
    """Yields `function` of each item, computed on a thread that keeps up to `depth` items ahead.

    So the host's work goes on while the device's does.
    """
    with ThreadPoolExecutor(1) as pool:
        pending: collections.deque[Future[Result]] = collections.deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def thread_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Returns `function` of each item, computed on a thread for each core.

    It suits work that releases the GIL, as decoding a photo and searching cliques do.
    """
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, items))
