"""A selector that has nothing to learn.

PYTHONPATH=examples vst train --config smoke --workdir runs/toptags \
    --config.selector.kind=mylab.toptags:TopTags --config.selector.count=1
"""

import dataclasses
from collections.abc import Sequence
from typing import override

from pydantic import PositiveInt

from vst_jax.config import SelectorConfig
from vst_jax.selectors import Selector
from vst_jax.types.plans import Plan
from vst_jax.types.trees import Weights
from vst_jax.types.windows import Window


@dataclasses.dataclass(kw_only=True)
class TopTagsConfig(SelectorConfig):
    """The selector's own settings. Each becomes a flag, and is stored with the model."""

    kind: str = "mylab.toptags:TopTags"
    count: PositiveInt = 2  # The number of tags for each photo.


class TopTags(Selector[TopTagsConfig, None, None]):
    """Takes each photo's best tags as its concepts."""

    config_class = TopTagsConfig

    @override
    def select(self, weights: Weights[None], windows: Sequence[Window], seeds: Sequence[int]) -> list[Plan]:
        return [Plan(self.lexicon.decode_rows(window.tags[:, : self.config.count])) for window in windows]
