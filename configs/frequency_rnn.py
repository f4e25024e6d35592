"""The commonest story words + RNN: a baseline that the paper lacks.

    vst train --config frequency_rnn[:slice] --data DATA --workdir RUN

Hardware and results: docs/results.md.
"""

from vst_jax.config import Recipe
from vst_jax.configs._paper import system


def get_config(size: str = "paper") -> Recipe:
    return system("frequency", "rnn", size)
