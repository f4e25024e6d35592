"""Rand, the paper's baseline: a few of each photo's candidates, at random."""

import numpy as np

from vst_jax.concepts.plan import Plan
from vst_jax.parallel.devices import Batch
from vst_jax.selectors import Selector
from vst_jax.types.trees import PyTree


class RandomSelector(Selector):
    def plans(self, weights: PyTree, batch: Batch, seeds: list[int]) -> list[Plan]:
        picks = self.recipe.selector.picks
        return [
            Plan([random.permutation(words)[:picks].tolist() for words in self.candidate_words(batch, story)])
            for story, random in enumerate(map(np.random.default_rng, seeds))
        ]


COMPONENT = RandomSelector
