"""Concept selectors. Each module names its class `COMPONENT`, and a recipe chooses one by `selector.kind`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vst_jax.components.component import Component, Stage
from vst_jax.concepts.plan import Plan
from vst_jax.parallel.devices import Batch, for_backend
from vst_jax.parallel.threads import thread_map
from vst_jax.types.trees import PyTree

_BATCH_SIZES = (1, 8), (1, 8, 32)
_ARRAYS = ("features", "photo_mask", "tags", "candidates", "ties")


class Selector(Component):
    def planning_weights(self, params: PyTree) -> PyTree:
        """What `plans` takes, on the devices."""
        return self.devices.replicate((params, self.constants))

    def plans(self, weights: PyTree, batch: Batch, seeds: list[int]) -> list[Plan]:
        """A plan for each story, with a list of concepts for each photo that is there."""
        raise NotImplementedError

    def samples(self, params: PyTree, batch: Batch) -> list[str]:
        plans = self.plans(self.planning_weights(params), batch, [0] * len(batch["tags"]))
        return [" | ".join(map(", ".join, plan.concepts)) for plan in plans]

    def candidate_words(self, batch: Batch, story: int) -> list[list[str]]:
        return [self.lexicon.decode(row) for row in batch["candidates"][story][batch["photo_mask"][story]]]


class LearnedSelector(Selector):
    """A network scores each story on the device, and the host makes a plan of the scores."""

    @property
    def feature_noise(self) -> float:
        return self.recipe.selector.feature_noise

    def stages(self) -> list[Stage]:
        return [Stage("selector", self.recipe.selector.schedule)]

    def scores(self, params: PyTree, constants: PyTree, inputs: Batch) -> PyTree:
        raise NotImplementedError

    def plan(self, scores: PyTree, candidates: list[list[str]]) -> Plan:
        """From one story's scores."""
        raise NotImplementedError

    def scoring_inputs(self, batch: Batch) -> Batch:
        return {name: batch[name] for name in _ARRAYS}

    @functools.cached_property
    def compiled_scores(self) -> Any:
        return self.devices.compile_rows(lambda weights, inputs: self.scores(weights[0], weights[1], inputs))

    def scored(self, weights: PyTree, batch: Batch) -> PyTree:
        sizes = for_backend(*_BATCH_SIZES)
        return self.devices.map_rows(self.compiled_scores, weights, self.scoring_inputs(batch), sizes)

    def plans(self, weights: PyTree, batch: Batch, seeds: list[int]) -> list[Plan]:
        scores = self.scored(weights, batch)

        def plan(story: int) -> Plan:
            return self.plan(jax.tree.map(lambda x: np.array(x[story]), scores), self.candidate_words(batch, story))

        return thread_map(plan, range(len(seeds)))


class GraphSelector(LearnedSelector):
    """A selector on top of the GAT."""

    @functools.cached_property
    def constants(self) -> PyTree:
        lexicon = self.lexicon
        tables = {"embeddings": lexicon.embeddings, "story_counts": lexicon.story_counts}
        return jax.tree.map(jnp.asarray, tables | {"linked": lexicon.graph.adjacency()})
