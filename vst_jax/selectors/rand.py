"""Rand, the baseline of Chen et al. (2021)."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, override

import numpy as np
from pydantic import NonNegativeInt

from vst_jax.config import SelectorConfig
from vst_jax.config.settings import RESUMABLE
from vst_jax.selectors.base import Selector
from vst_jax.types.plans import Plan
from vst_jax.types.trees import Weights
from vst_jax.types.windows import Window


@dataclasses.dataclass(kw_only=True)
class RandConfig(SelectorConfig):
    """The settings of the Rand selector."""

    kind: str = "rand"
    picks: Annotated[NonNegativeInt, RESUMABLE] = 3  # The number of concepts for each photo.


class RandomSelector(Selector[RandConfig, None, None]):
    """Picks a few of each photo's candidates at random."""

    config_class = RandConfig

    @override
    def select(self, weights: Weights[None], windows: Sequence[Window], seeds: Sequence[int]) -> list[Plan]:
        plans = []
        for window, seed in zip(windows, seeds, strict=True):
            rng = np.random.default_rng(seed)
            candidates = self.lexicon.decode_rows(window.candidates)
            plans.append(Plan([rng.permutation(words)[: self.config.picks].tolist() for words in candidates]))
        return plans
