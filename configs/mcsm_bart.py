"""MCSM + BART on ConceptNet: the paper's best system.

    vst train --config mcsm_bart[:slice] --data DATA --workdir RUN

Hardware and results: docs/results.md.
"""

from vst_jax.config import Recipe
from vst_jax.configs._paper import system


def get_config(size: str = "paper") -> Recipe:
    return system("mcsm", "bart", size)
