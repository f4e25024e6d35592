"""What a writer learns from: the stories, with the trained selector's plans, and any examples of voices."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import override

import numpy as np
from jaxtyping import Int
from tqdm import tqdm

from vst_jax.config import WINDOW
from vst_jax.parallel import hosts
from vst_jax.parallel.padding import padded
from vst_jax.selectors.base import AnySelector
from vst_jax.types.examples import Example
from vst_jax.types.sequences import LazySequence
from vst_jax.types.trees import Params
from vst_jax.types.windows import pad_photos

_PLANNED = 8  # At most this many of a photo's planned concepts are kept.
_BATCH = 32  # This many stories are planned at a time.


class Mixture(LazySequence[Example]):
    """The stories, as often as `repeats` says and each with its plan, and after them the examples of voices."""

    def __init__(
        self,
        stories: Sequence[Example],
        plans: Int[np.ndarray, "stories photos planned"] | None = None,
        voice_examples: Sequence[Example] = (),
        repeats: int = 1,
    ) -> None:
        self._stories = stories
        self._plans = plans
        self._voice_examples = voice_examples
        self._story_count = repeats * len(stories)

    def __len__(self) -> int:
        return self._story_count + len(self._voice_examples)

    @override
    def item(self, index: int) -> Example:
        if index >= self._story_count:
            return self._voice_examples[index - self._story_count]
        index %= len(self._stories)
        story = self._stories[index]
        if self._plans is None:
            return story
        return dataclasses.replace(story, planned=self._plans[index, : len(story.window)])


def plan_stories(
    selector: AnySelector, params: Params, stories: Sequence[Example]
) -> Int[np.ndarray, "stories photos planned"]:
    """Returns the trained selector's plan for each story, as word ids. Each host plans its share, and gets all."""
    weights = selector.planning_weights(params)
    ids = selector.lexicon.ids
    batches = list(itertools.batched(hosts.own_share(range(len(stories))), _BATCH))
    own_plans = []
    for indices in tqdm(batches, "planning", unit=" batches"):
        for plan in selector.select(weights, [stories[index].window for index in indices], indices):
            rows = [[ids[word] for word in words if word in ids] for words in plan.concepts]
            own_plans.append(pad_photos(padded(rows, _PLANNED)))
    shares = hosts.gather(np.array(own_plans).reshape(-1, WINDOW, _PLANNED))
    plans = np.zeros((len(stories), WINDOW, _PLANNED), np.int32)
    for host, share in enumerate(shares):
        plans[host :: len(shares)] = share
    return plans
