"""MPP: Glocal with a one-hot persona and the classifiers' loss.

    vst train --config mpp[:slice] --data DATA --workdir RUN

Hardware and results: docs/results.md.
"""

from vst_jax.config import Recipe
from vst_jax.papers.prabhumoye2019.systems import system


def get_config(size: str = "paper") -> Recipe:
    """Returns the recipe at the size "paper" or "slice"."""
    return system("mpp", size)
