"""A baseline that the paper lacks. A selector that does not beat it has learned nothing."""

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
class FrequencyConfig(SelectorConfig):
    """The settings of the frequency selector."""

    kind: str = "frequency"
    picks: Annotated[NonNegativeInt, RESUMABLE] = 3  # The number of concepts for each photo.


class FrequencySelector(Selector[FrequencyConfig, None, None]):
    """Deals the commonest story words out to the photos, whatever those show."""

    config_class = FrequencyConfig

    @override
    def select(self, weights: Weights[None], windows: Sequence[Window], seeds: Sequence[int]) -> list[Plan]:
        commonest = np.argsort(-self.lexicon.story_counts, kind="stable")
        plans = []
        for photos in map(len, windows):
            rows = [commonest[photo::photos][: self.config.picks] for photo in range(photos)]
            plans.append(Plan(self.lexicon.decode_rows(rows)))
        return plans
