"""No selector, for the writers that work end to end."""

import dataclasses
from collections.abc import Sequence
from typing import override

from vst_jax.config import SelectorConfig
from vst_jax.selectors.base import Selector
from vst_jax.types.plans import Plan
from vst_jax.types.trees import Weights
from vst_jax.types.windows import Window


@dataclasses.dataclass(kw_only=True)
class NoSelectorConfig(SelectorConfig):
    """The settings of a model that makes no plan."""

    kind: str = "none"


class NoSelector(Selector[NoSelectorConfig, None, None]):
    """Gives every window an empty plan."""

    config_class = NoSelectorConfig

    @override
    def select(self, weights: Weights[None], windows: Sequence[Window], seeds: Sequence[int]) -> list[Plan]:
        return [Plan([[] for _ in range(len(window))]) for window in windows]
