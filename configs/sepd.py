"""SEPD: MPP with P − S added to each word.

    vst train --config sepd[:slice] --data DATA --workdir RUN

Hardware and results: docs/results.md.
"""

from vst_jax.config import Recipe
from vst_jax.papers.prabhumoye2019.systems import system


def get_config(size: str = "paper") -> Recipe:
    """Returns the recipe at the size "paper" or "slice"."""
    return system("sepd", size)
