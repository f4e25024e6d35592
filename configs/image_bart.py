"""Image + BART: the photos alone, with no concepts and no tags.

    vst train --config image_bart[:slice] --data DATA --workdir RUN

Hardware and results: docs/results.md.
"""

from vst_jax.config import Recipe
from vst_jax.configs._paper import system


def get_config(size: str = "paper") -> Recipe:
    recipe = system("none", "bart", size)
    recipe.writer.concepts, recipe.writer.tags = False, 0
    return recipe
