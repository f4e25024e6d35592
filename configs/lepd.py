"""LEPD: MPP with the persona's vector beside each word.

    vst train --config lepd[:slice] --data DATA --workdir RUN

Hardware and results: docs/results.md.
"""

from vst_jax.config import Recipe
from vst_jax.configs._persona import system


def get_config(size: str = "paper") -> Recipe:
    return system("lepd", size)
