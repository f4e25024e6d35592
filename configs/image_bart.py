"""Image + BART: the photos alone, with no concepts and no tags.

    vst train --config image_bart[:slice] --data DATA --workdir RUN

Hardware and results: docs/results.md.
"""

from vst_jax.config import Recipe
from vst_jax.papers.chen2021.systems import system
from vst_jax.selectors.none import NoSelectorConfig
from vst_jax.writers.bart.config import BartWriterConfig


def get_config(size: str = "paper") -> Recipe:
    """Returns the recipe at the size "paper" or "slice"."""
    return system(NoSelectorConfig(), BartWriterConfig(concepts=False, tags=0), size)
