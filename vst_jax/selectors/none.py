"""No plan, for the end-to-end writers."""

from vst_jax.concepts.plan import Plan
from vst_jax.parallel.devices import Batch
from vst_jax.selectors import Selector
from vst_jax.types.trees import PyTree


class NoSelector(Selector):
    def plans(self, weights: PyTree, batch: Batch, seeds: list[int]) -> list[Plan]:
        return [Plan([[] for _ in range(photos)]) for photos in batch["photo_mask"].sum(axis=1)]


COMPONENT = NoSelector
