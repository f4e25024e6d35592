"""The base class of everything that the training loop can train."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
from jax import Array
from jaxtyping import Bool

from vst_jax.components.losses import Losses
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import Recipe, Schedule
from vst_jax.formats.parts import Part
from vst_jax.parallel.devices import Devices, one_device
from vst_jax.types.trees import Params

Rngs = dict[str, Array]  # It holds a `dropout` key in training, and nothing otherwise.


@dataclasses.dataclass(frozen=True)
class Environment:
    """What a component is given beside its own settings."""

    recipe: Recipe
    lexicon: Lexicon
    dtype: str  # The type of its matrix products.
    devices: Devices = dataclasses.field(default_factory=one_device)  # It plans or writes on these.
    # The model's other parts. Training adds each when it is finished, so `Component.init` cannot count on them.
    parts: Mapping[str, Part] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Stage:
    """One run of the training loop, with its own optimiser and checkpoints."""

    name: str
    schedule: Schedule
    trains: tuple[str, ...] | None = None  # The top-level keys of the parameters that move, or None for all.


class Lengths(NamedTuple):
    """The sizes to which a component may pad its inputs."""

    target: int = 0  # Batches are made of examples that are alike in this.
    prompt: int = 0
    group: int = 0  # Examples whose prompts are of very different kinds may name groups, which are batched apart.


@dataclasses.dataclass(frozen=True)
class BatchInfo:
    """What a component needs to know of a batch beside its examples."""

    lengths: Lengths  # The most that any example needs at this step on any host, so that all hosts pad alike.
    rngs: Sequence[np.random.Generator]  # One for each example, so that how a batch is split changes nothing.
    is_real: Bool[np.ndarray, " batch"]  # The other examples only fill the last batch of an epoch.
    progress: float | None  # The share of the stage that is done, or None in validation.


class Component[Config, Item, Inputs, Constants]:
    """A model without its parameters: its methods take them, and those that run on the device are pure.

    It has settings of type `Config`, and learns from examples of type `Item`. The host turns a batch of those into
    `Inputs`, a tree of arrays with one row for each example, from which the device computes the loss. Beside its
    parameters, the device may need `Constants`, which is a tree of arrays too, or None.
    """

    def __init__(self, config: Config, environment: Environment, words: Sequence[str] = ()) -> None:
        """Makes the component. `words` is the vocabulary that `learn_words` gave, which is stored with the model."""
        self.config = config
        self.environment = environment
        self.words = list(words)
        self.lexicon = environment.lexicon
        self.dtype = environment.dtype

    def stages(self) -> list[Stage]:
        """Returns the stages that train it, in order. A component with none has no parameters."""
        return []

    def learn_words(self, training: Sequence[Item]) -> list[str]:
        """Returns the component's own vocabulary, if it needs one."""
        return []

    def adopt_words(self, words: list[str], training: Sequence[Item]) -> list[str]:
        """Returns the vocabulary to use when training starts from parameters that were made for `words`."""
        return words

    @functools.cached_property
    def constants(self) -> Constants:
        """The arrays that the device needs and that are not learned. By default there are none."""
        return cast(Constants, None)

    def augment(self, example: Item, rng: np.random.Generator) -> Item:
        """Returns a training example with any random changes. Validation examples do not come through here."""
        return example

    def lengths(self, examples: Sequence[Item]) -> list[Lengths] | None:
        """Returns the lengths that each example needs, or None if the inputs always have one shape."""
        return None

    @property
    def max_target_length(self) -> int | None:
        """The length at which a longer target is cut, if there is one."""
        return None

    def inputs(self, examples: Sequence[Item], batch: BatchInfo) -> Inputs:
        """Turns a batch of examples into the arrays that `loss` takes."""
        raise NotImplementedError

    def init(self, key: Array, inputs: Inputs) -> Params:
        """Returns new parameters, for inputs of this form."""
        raise NotImplementedError

    def warm_start(self, params: Params, training: Sequence[Item]) -> Params:
        """Returns new parameters with whatever can be fitted to the examples before the first step."""
        return params

    def loss(self, params: Params, constants: Constants, inputs: Inputs, rngs: Rngs) -> Losses:
        """Returns each example's loss."""
        raise NotImplementedError

    def preview(self, params: Params, examples: Sequence[Item]) -> list[str]:
        """Returns what it makes of each example, as a text for someone who watches it train."""
        raise NotImplementedError
