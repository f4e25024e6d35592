"""Batches of examples, and their order. It depends on the seed and the epoch alone, so a run resumes exactly."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from vst_jax.config import WINDOW
from vst_jax.parallel.devices import Batch

Example = dict[str, Any]
OPENS, GOES_ON, CLOSES, ALONE, CHAT = range(5)  # A passage's role: its place in the whole story, or that it is in none.
_POOL = 16  # Batches that are drawn together and then sorted by cost.


def windows(photos: int) -> list[tuple[list[int], list[int]]]:
    """An album in even windows of at most five photos: the photos' places, and their roles."""
    roles = np.array([ALONE] if photos == 1 else [OPENS, *[GOES_ON] * (photos - 2), CLOSES])
    return [
        (places.tolist(), roles[places].tolist()) for places in np.array_split(np.arange(photos), -(-photos // WINDOW))
    ]


def filled(window: Example) -> Example:
    """Pads each of a window's arrays and lists to five photos, and adds `photo_mask`. Ids are padded with -1."""

    def fill(rows: Any) -> Any:
        if isinstance(rows, list):
            return rows + [""] * (WINDOW - len(rows))
        padding = [(0, WINDOW - len(rows))] + [(0, 0)] * (rows.ndim - 1)
        return np.pad(rows, padding, constant_values=-1 if rows.dtype.kind == "i" else 0)

    return {name: fill(rows) for name, rows in (window | {"photo_mask": np.ones(len(window["tags"]), bool)}).items()}


def collate(examples: Sequence[Example]) -> Batch:
    """Stacks the arrays and lists the rest."""
    columns = {name: [example[name] for example in examples] for name in examples[0]}
    return {name: np.stack(rows) if isinstance(rows[0], np.ndarray) else rows for name, rows in columns.items()}


def take(batch: Batch, stories: list[int]) -> Batch:
    """Returns a batch of the stories at the given places."""
    return {
        name: rows[stories] if isinstance(rows, np.ndarray) else [rows[story] for story in stories]
        for name, rows in batch.items()
    }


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
