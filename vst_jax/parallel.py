"""Running compiled programs: few fixed shapes, and no compiling twice."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from vst_jax.files import cache_dir

Tree = Any  # Nested dicts of arrays.
Batch = dict[str, Any]  # Arrays, or lists, with one row a story.


def cache_compilations() -> None:
    """Keeps compiled programs on disk, unless the user has chosen a place for them already."""
    if jax.__version_info__ < (0, 12) and jax.default_backend() == "cpu":
        return  # JAX 0.10 prints pages of false alarms about the CPU for every program it reads back.
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def bucket(size: int, sizes: Sequence[int]) -> int:
    """The smallest of `sizes` that holds `size`, or the largest."""
    return next((fixed for fixed in sizes if fixed >= size), sizes[-1])


def pad_rows(batch: Tree, rows: int) -> Tree:
    """Repeats the last row, which unlike zeros is always valid input."""
    return jax.tree.map(lambda x: x[np.minimum(np.arange(rows), len(x) - 1)], batch)


def map_rows(function: Callable[[Tree], Tree], batch: Tree, sizes: Sequence[int]) -> Tree:
    """Applies a compiled, row-wise function to any number of rows, in batches of the given sizes alone."""
    rows = len(jax.tree.leaves(batch)[0])
    results = []
    for start in range(0, rows, sizes[-1]):
        part = jax.tree.map(lambda x, start=start: x[start : start + sizes[-1]], batch)
        results.append(function(pad_rows(part, bucket(rows - start, sizes))))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:rows], *results)
