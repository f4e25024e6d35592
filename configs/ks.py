"""KS (Yang et al. 2019), as the paper rebuilds it: end to end, with sigmoid attention over concepts.

    vst train --config ks[:slice] --data DATA --workdir RUN

Hardware and results: docs/results.md.
"""

from vst_jax.config import Recipe
from vst_jax.configs._paper import system


def get_config(size: str = "paper") -> Recipe:
    return system("none", "ks", size)
