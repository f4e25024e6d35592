"""The commonest story words, whatever the photos show. A selector that does not beat this has learned nothing."""

import numpy as np

from vst_jax.concepts.plan import Plan
from vst_jax.parallel.devices import Batch
from vst_jax.selectors import Selector
from vst_jax.types.trees import PyTree


class FrequencySelector(Selector):
    def plans(self, weights: PyTree, batch: Batch, seeds: list[int]) -> list[Plan]:
        commonest, picks = np.argsort(-self.lexicon.story_counts, kind="stable"), self.recipe.selector.picks
        return [
            Plan([self.lexicon.decode(commonest[photo::photos][:picks]) for photo in range(photos)])
            for photos in batch["photo_mask"].sum(axis=1)
        ]


COMPONENT = FrequencySelector
