"""INet (Jung et al. 2020), as the paper describes it: the RNN writer with blinding and no concepts.

    vst train --config inet[:slice] --data DATA --workdir RUN

Hardware and results: docs/results.md.
"""

from vst_jax.config import Recipe
from vst_jax.papers.chen2021.systems import system
from vst_jax.selectors.none import NoSelectorConfig
from vst_jax.writers.rnn import RnnConfig


def get_config(size: str = "paper") -> Recipe:
    """Returns the recipe at the size "paper" or "slice"."""
    return system(NoSelectorConfig(), RnnConfig(concepts=False), size)
