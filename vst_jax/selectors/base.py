"""The base classes of a selector that follows a rule, and of one that learns."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import ClassVar, cast, override

import jax
import numpy as np

from vst_jax.components import Component, Environment, Stage
from vst_jax.components.augmentation import with_feature_noise
from vst_jax.config import SelectorConfig, kinds
from vst_jax.config.components import TrainedConfig
from vst_jax.config.settings import DropoutRate, EvenWidth
from vst_jax.parallel.devices import for_backend
from vst_jax.parallel.threads import thread_map
from vst_jax.types.examples import Example
from vst_jax.types.plans import Plan
from vst_jax.types.trees import Params, Weights
from vst_jax.types.windows import Window, WindowBatch

_CPU_BATCH_SIZES = (1, 8)
_ACCELERATOR_BATCH_SIZES = (1, 8, 32)


class Selector[Config: SelectorConfig, Inputs, Constants](Component[Config, Example, Inputs, Constants]):
    """Makes a plan for each window. One that has nothing to learn sets `config_class` and defines `select`."""

    role: ClassVar = "selector"
    config_class: ClassVar[type[SelectorConfig]] = SelectorConfig

    def planning_weights(self, params: Params) -> Weights[Constants]:
        """Returns what `select` takes as its weights, on the devices."""
        return self.environment.devices.replicate(Weights(params, self.constants))

    def select(self, weights: Weights[Constants], windows: Sequence[Window], seeds: Sequence[int]) -> list[Plan]:
        """Returns each window's plan, with a list of concepts for each of its photos.

        Args:
            weights: What `planning_weights` gave.
            windows: The photos, with their tags and candidates.
            seeds: A random seed for each window.
        """
        raise NotImplementedError

    @override
    def preview(self, params: Params, examples: Sequence[Example]) -> list[str]:
        windows = [example.window for example in examples]
        plans = self.select(self.planning_weights(params), windows, [0] * len(windows))
        return [" | ".join(", ".join(words) for words in plan.concepts) for plan in plans]


@dataclasses.dataclass(kw_only=True)
class LearnedSelectorConfig(SelectorConfig, TrainedConfig):
    """The base of the settings of a selector that learns."""


@dataclasses.dataclass(kw_only=True)
class PhotoEncoderConfig(LearnedSelectorConfig):
    """The settings of the paper's encoder of a sequence of photos, which I2C, SSM and MCSM begin with."""

    width: EvenWidth = 300
    dropout: DropoutRate = 0.2


class LearnedSelector[Config: LearnedSelectorConfig, Inputs, Constants, Prediction](
    Selector[Config, Inputs, Constants]
):
    """A network gives each window its `Prediction` on the device, and the host makes a plan of them."""

    @override
    def stages(self) -> list[Stage]:
        return [Stage("selector", self.config.schedule)]

    @override
    def augment(self, example: Example, rng: np.random.Generator) -> Example:
        return with_feature_noise(example, self.config.feature_noise, rng)

    def predict(self, params: Params, constants: Constants, windows: WindowBatch) -> Prediction:
        """Runs the network on the device, and returns a tree of arrays with one row for each window."""
        raise NotImplementedError

    def plan(self, prediction: Prediction, window: Window) -> Plan:
        """Makes one window's plan from its row of the prediction, which is still padded to five photos."""
        raise NotImplementedError

    @functools.cached_property
    def compiled_predict(self) -> Callable[[Weights[Constants], WindowBatch], Prediction]:
        """The method `predict`, compiled for the devices. It takes the planning weights and a batch."""

        def predict_windows(weights: Weights[Constants], windows: WindowBatch) -> Prediction:
            return self.predict(weights.params, weights.constants, windows)

        return self.environment.devices.compile_rows(predict_windows)

    def predict_all(self, weights: Weights[Constants], windows: Sequence[Window]) -> Prediction:
        """Returns the prediction for any number of windows, in the host's memory."""
        sizes = for_backend(_CPU_BATCH_SIZES, _ACCELERATOR_BATCH_SIZES)
        return self.environment.devices.map_rows(self.compiled_predict, weights, WindowBatch.stack(windows), sizes)

    @override
    def select(self, weights: Weights[Constants], windows: Sequence[Window], seeds: Sequence[int]) -> list[Plan]:
        predictions = self.predict_all(weights, windows)

        def plan_one(index: int) -> Plan:
            # The row is copied, or a story's maps would keep those of its whole batch alive.
            return self.plan(jax.tree.map(lambda rows: np.array(rows[index]), predictions), windows[index])

        return thread_map(plan_one, range(len(windows)))


AnySelector = Selector[SelectorConfig, object, object]


def make_selector(environment: Environment, words: Sequence[str] = ()) -> AnySelector:
    """Returns the selector of the kind that the recipe names."""
    config = environment.recipe.selector
    selector_class = cast(type[AnySelector], kinds.find("selector", config.kind))
    return selector_class(config, environment, words)
