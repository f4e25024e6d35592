"""Batches of examples. A training batch depends on the seed and the step alone, so a run resumes exactly."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from vst_jax.parallel import Batch

Example = dict[str, Any]
_POOL = 16  # Batches that are drawn together and then sorted by cost.


def collate(examples: Sequence[Example]) -> Batch:
    """Stacks the arrays and lists the rest. `photo_mask` marks the photos that are there, which is all of them."""
    columns = {name: [example[name] for example in examples] for name in examples[0]}
    batch = {name: np.stack(rows) if isinstance(rows[0], np.ndarray) else rows for name, rows in columns.items()}
    return {"photo_mask": np.ones(np.shape(batch["tags"])[:2], bool)} | batch


def in_order(examples: Sequence[Example], size: int) -> Iterator[Batch]:
    """Every example once; the last batch may be short."""
    for start in range(0, len(examples), size):
        yield collate([examples[index] for index in range(start, min(start + size, len(examples)))])


def epoch_order(costs: np.ndarray, size: int, seed: int, epoch: int) -> np.ndarray:
    """The examples of each batch of an epoch. Batches are of like cost, and the last is filled from the first."""
    random = np.random.default_rng((seed, epoch))
    order = np.resize(random.permutation(len(costs)), -(-len(costs) // size) * size)
    pools = np.arange(len(order)) // (size * _POOL)
    return random.permutation(order[np.lexsort((costs[order], pools))].reshape(-1, size))


@contextlib.contextmanager
def shuffled(
    examples: Sequence[Example],
    costs: np.ndarray,
    size: int,
    seed: int,
    steps: range,
    finish: Callable[[int, Batch], Batch],
) -> Iterator[Iterator[Batch]]:
    """The batches of the given steps, made by `finish(step, batch)` in the background."""
    import grain  # Only training needs it, and `vst tell` should start fast.

    order = functools.lru_cache(2)(functools.partial(epoch_order, costs, size, seed))

    def make(step: int) -> Batch:
        epoch, place = divmod(step, -(-len(examples) // size))
        return finish(step, collate([examples[index] for index in order(epoch)[place]]))

    stream = grain.MapDataset.source(steps).map(make)
    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=4)
    with contextlib.closing(iter(stream.to_iter_dataset(options))) as batches:
        yield batches
