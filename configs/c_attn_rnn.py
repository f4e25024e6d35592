"""C_Attn + RNN: the concepts that a KS network attends to.

    vst train --config c_attn_rnn[:slice] --data DATA --workdir RUN

Hardware and results: docs/results.md.
"""

from vst_jax.config import Recipe
from vst_jax.configs._paper import system


def get_config(size: str = "paper") -> Recipe:
    return system("c_attn", "rnn", size)
