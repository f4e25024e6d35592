"""KS (Yang et al. 2019), as the paper rebuilds it: end to end, with sigmoid attention over concepts.

    vst train --config ks[:slice] --data DATA --workdir RUN

Hardware and results: docs/results.md.
"""

from vst_jax.config import Recipe
from vst_jax.papers.chen2021.systems import system
from vst_jax.selectors.none import NoSelectorConfig
from vst_jax.writers.ks import KsConfig


def get_config(size: str = "paper") -> Recipe:
    """Returns the recipe at the size "paper" or "slice"."""
    return system(NoSelectorConfig(), KsConfig(), size)
