"""Batches of examples, and their order. It depends on the seed and the epoch alone, so a run resumes exactly."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vst_jax.arrays import Int
from vst_jax.parallel import Batch

Example = dict[str, Any]
_POOL = 16  # Batches that are drawn together and then sorted by cost.


def collate(examples: Sequence[Example]) -> Batch:
    """Stacks the arrays and lists the rest. `photo_mask` marks the photos that are there, which is all of them."""
    columns = {name: [example[name] for example in examples] for name in examples[0]}
    batch = {name: np.stack(rows) if isinstance(rows[0], np.ndarray) else rows for name, rows in columns.items()}
    return {"photo_mask": np.ones(np.shape(batch["tags"])[:2], bool)} | batch if "tags" in batch else batch


def in_order(examples: Sequence[Example], size: int) -> Iterator[Batch]:
    """Every example once; the last batch may be short."""
    for start in range(0, len(examples), size):
        yield collate([examples[index] for index in range(start, min(start + size, len(examples)))])


def in_rows(order: np.ndarray, size: int) -> Int[np.ndarray, "batches size"]:
    """Cuts a list of examples into batches, and fills the last with -1."""
    return np.pad(order, (0, -len(order) % size), constant_values=-1).reshape(-1, size)


def epoch_order(costs: np.ndarray, size: int, seed: int, epoch: int) -> Int[np.ndarray, "batches size"]:
    """Every example once, in batches of like cost."""
    random = np.random.default_rng((seed, epoch))
    order = random.permutation(len(costs))
    pools = np.arange(len(order)) // (size * _POOL)
    return random.permutation(in_rows(order[np.lexsort((costs[order], pools))], size))
