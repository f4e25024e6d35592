"""Divides a folder's time into stretches, so that a photo from each covers the whole."""

import itertools
from collections.abc import Sequence
from datetime import date

import numpy as np

_LONGEST_PAUSE = 2 * 3600  # A pause counts for no more than this many seconds, or the nights would outweigh the days.


def stretches(pauses: Sequence[float], days: Sequence[date | None], count: int) -> list[range]:
    """Returns the places of the photos in each of `count` stretches, or in one for each photo if there are fewer.

    Each day gets a stretch, if there are enough. Then the heaviest stretch is halved, again and again, at a long pause
    near its middle. Half of the weight is the time that passes, and half is the number of photos.

    Args:
        pauses: The seconds from each photo to the next, with infinity where that is not known.
        days: The day of each photo.
        count: The number of stretches.
    """
    seconds = np.minimum(np.nan_to_num(pauses, posinf=0.0), _LONGEST_PAUSE)
    times = np.concatenate([[0.0], np.cumsum(seconds)])
    positions = times / max(times[-1], 1.0) + np.arange(len(days)) / len(days)

    def weight(stretch: range) -> float:
        return float(positions[stretch[-1]] - positions[stretch[0]])

    def best_cut(stretch: range) -> int:
        cuts = np.arange(stretch.start + 1, stretch.stop)
        before = positions[cuts - 1] - positions[stretch[0]] + 1 / len(days)
        after = positions[stretch[-1]] - positions[cuts] + 1 / len(days)
        return int(cuts[np.argmax(before * after * np.log(2 + seconds[cuts - 1] / 60))])

    new_days = [place for place in range(1, len(days)) if days[place] != days[place - 1]]
    bounds = [0, *(new_days if len(new_days) < count else ()), len(days)]
    while True:
        parts = list(itertools.starmap(range, itertools.pairwise(bounds)))
        if len(parts) >= min(count, len(days)):
            return parts
        bounds = sorted([*bounds, best_cut(max(parts, key=weight))])
