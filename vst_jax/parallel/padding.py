"""Padding to a few fixed lengths, so that few programs are compiled."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def bucket(size: int, sizes: Sequence[int]) -> int:
    """The smallest of `sizes` that holds `size`, or the largest."""
    return next((fixed for fixed in sizes if fixed >= size), sizes[-1])


def padded(rows: Sequence[Any], length: int, fill: int = -1) -> np.ndarray:
    """Lists of integers as one array, cut or filled to `length`."""
    array = np.full((len(rows), length), fill, np.int32)
    for index, row in enumerate(rows):
        array[index, : len(row)] = row[:length]
    return array


def map_by_length(
    function: Callable[[np.ndarray], np.ndarray], rows: Sequence[Any], lengths: Sequence[int]
) -> np.ndarray:
    """Applies a row-wise function to lists of tokens, each padded to the least of `lengths` that holds it."""
    fitted = np.array([bucket(len(row), lengths) for row in rows])
    groups = {length: np.flatnonzero(fitted == length) for length in np.unique(fitted).tolist()}
    results = [
        function(padded([rows[place] for place in places.tolist()], length)) for length, places in groups.items()
    ]
    return np.concatenate(results)[np.concatenate(list(groups.values())).argsort()]
