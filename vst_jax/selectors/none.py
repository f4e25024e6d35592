"""No plan, for the end-to-end writers."""

from vst_jax.concepts.plan import Plan
from vst_jax.parallel import Batch, Tree
from vst_jax.selectors import Selector


class NoSelector(Selector):
    def plans(self, weights: Tree, batch: Batch, seeds: list[int]) -> list[Plan]:
        return [Plan([[] for _ in range(photos)]) for photos in batch["photo_mask"].sum(axis=1)]


COMPONENT = NoSelector
