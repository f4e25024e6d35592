"""Pads rows to a few fixed lengths, so that few programs are compiled."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def bucket(size: int, sizes: Sequence[int]) -> int:
    """Returns the first of the ascending `sizes` that holds `size`, or the last if none does."""
    return next((fixed for fixed in sizes if fixed >= size), sizes[-1])


def padded(rows: Sequence[Any], length: int, fill: int = -1) -> np.ndarray:
    """Stacks lists of integers into one array, each cut or filled to `length`."""
    array = np.full((len(rows), length), fill, np.int32)
    for index, row in enumerate(rows):
        array[index, : len(row)] = row[:length]
    return array


def map_by_length(
    function: Callable[[np.ndarray], np.ndarray], rows: Sequence[Any], lengths: Sequence[int]
) -> np.ndarray:
    """Applies a row-wise function to lists of tokens, each padded to the least of `lengths` that holds it."""
    padded_lengths = np.array([bucket(len(row), lengths) for row in rows])
    results = []
    result_places = []
    for length in np.unique(padded_lengths).tolist():
        places = np.flatnonzero(padded_lengths == length)
        group = [rows[place] for place in places.tolist()]
        results.append(function(padded(group, length)))
        result_places.append(places)
    original_order = np.concatenate(result_places).argsort()
    return np.concatenate(results)[original_order]
