"""INet (Jung et al. 2020), as the paper describes it: the RNN writer with blinding and no concepts.

    vst train --config inet[:slice] --data DATA --workdir RUN

Hardware and results: docs/results.md.
"""

from vst_jax.config import Recipe
from vst_jax.configs._paper import system


def get_config(size: str = "paper") -> Recipe:
    recipe = system("none", "rnn", size)
    recipe.writer.concepts = False
    return recipe
