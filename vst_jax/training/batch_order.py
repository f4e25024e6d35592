"""The order of an epoch's batches. It depends on the seed and the epoch alone, so a run resumes exactly."""

import numpy as np
from jaxtyping import Int

_POOL = 16  # This many batches are drawn together, and then sorted by length.


def in_batches(order: Int[np.ndarray, " examples"], size: int) -> Int[np.ndarray, "batches size"]:
    """Cuts a list of examples into batches, and fills the last one with -1."""
    return np.pad(order, (0, -len(order) % size), constant_values=-1).reshape(-1, size)


def epoch_order(
    lengths: Int[np.ndarray, " examples"], size: int, seed: int, epoch: int
) -> Int[np.ndarray, "batches size"]:
    """Returns every example once, in random batches of like length."""
    rng = np.random.default_rng((seed, epoch))
    order = rng.permutation(len(lengths))
    pools = np.arange(len(order)) // (size * _POOL)
    return rng.permutation(in_batches(order[np.lexsort((lengths[order], pools))], size))
