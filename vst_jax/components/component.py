"""What selectors and writers have in common: all that the training loop knows of a model."""

import dataclasses
import functools
import importlib
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import Recipe, Schedule
from vst_jax.data.batches import Example
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import Part
from vst_jax.parallel.devices import Batch, Devices, one_device
from vst_jax.types.trees import PyTree

Randoms = Sequence[np.random.Generator]  # One for each story, so that how a batch is split changes nothing.
Losses = tuple[Float[Array, " batch"], Float[Array, " batch"]]  # For each story, a sum and how many terms it has.


@dataclasses.dataclass(frozen=True)
class Stage:
    name: str
    schedule: Schedule
    trains: tuple[str, ...] | None = None  # Top-level keys of the parameters; None is all of them.


class Component:
    """Holds no parameters: its methods take them, and those that run on the device are pure."""

    def __init__(
        self,
        recipe: Recipe,
        lexicon: Lexicon,
        dtype: str,
        words: Sequence[str] = (),
        devices: Devices | None = None,
        others: Mapping[str, Part] | None = None,
    ) -> None:
        """`devices` are those it plans or writes on; the loop brings its own for training.

        `others` are the model's parts. In training it gains each as it is finished, so `init` cannot count on them.
        """
        self.recipe, self.lexicon, self.dtype, self.words = recipe, lexicon, dtype, list(words)
        self.devices, self.others = devices or one_device(), {} if others is None else others

    def learn_words(self, training: Sequence[Example]) -> list[str]:
        """The component's own vocabulary, if it needs one. It is stored with its parameters."""
        return []

    def adopt_words(self, words: list[str], training: Sequence[Example]) -> list[str]:
        """The vocabulary of one that starts from another model's parameters, which were made for `words`."""
        return words

    def build(self) -> nn.Module:
        raise NotImplementedError

    @functools.cached_property
    def module(self) -> Any:
        return self.build()

    def stages(self) -> list[Stage]:
        return []

    @functools.cached_property
    def constants(self) -> PyTree:
        """Arrays that the device needs and that are not learned."""
        return {"embeddings": jnp.asarray(self.lexicon.embeddings)}

    @property
    def feature_noise(self) -> float:
        """The length of the noise that training adds to a feature, so that captions pass for photos."""
        return self.recipe.writer.feature_noise

    def lengths(self, batch: Batch) -> dict[str, Sequence[int]]:
        """For each axis of the inputs that is padded, what each story needs. Batches are of like first length.

        `inputs` finds in its batch, under the same names, the most that any story on any host needs at that step.
        """
        return {}

    @property
    def limits(self) -> dict[str, int]:
        """The `lengths` past which a text is cut."""
        return {}

    def inputs(self, batch: Batch, randoms: Randoms, progress: float | None) -> Batch:
        """The arrays that `loss` takes. `progress` is the share of the stage that is done; None in validation."""
        raise NotImplementedError

    def samples(self, params: PyTree, batch: Batch) -> list[str]:
        """What it makes of each story, for someone who watches it train."""
        raise NotImplementedError

    def init(self, key: Array, inputs: Batch) -> PyTree:
        return jax.jit(self.module.init)(key, inputs, self.constants)["params"]

    def warmed(self, params: PyTree, training: Sequence[Example]) -> PyTree:
        """New parameters, with whatever can be fitted to the examples outright."""
        return params

    def loss(self, params: PyTree, constants: PyTree, inputs: Batch, rngs: dict[str, Array]) -> Losses:
        """`rngs` holds a `dropout` key in training, and nothing in validation."""
        raise NotImplementedError

    def training_loss(
        self, params: PyTree, constants: PyTree, inputs: Batch, rngs: dict[str, Array]
    ) -> tuple[Losses, PyTree]:
        """With new values for the entries of `params` that are tracked and not learned, such as running means."""
        return self.loss(params, constants, inputs, rngs), {}


def _entropies_forward(logits: Array, targets: Array) -> tuple[Array, tuple[Array, ...]]:
    total = jax.nn.logsumexp(logits, axis=-1)
    return total - jnp.take_along_axis(logits, targets[..., None], axis=-1)[..., 0], (logits, targets, total)


def _entropies_backward(saved: tuple[Array, ...], grad: Array) -> tuple[Array, None]:
    logits, targets, total = saved
    chosen = jnp.arange(logits.shape[-1]) == targets[..., None]
    return (jnp.exp(logits - total[..., None]) - chosen) * grad[..., None], None


# Written out, the gradient is one pass over the logits, which are a step's largest array.
_entropies = jax.custom_vjp(lambda logits, targets: _entropies_forward(logits, targets)[0])
_entropies.defvjp(_entropies_forward, _entropies_backward)


def token_losses(logits: Float[Array, "batch *steps choices"], targets: Int[Array, "batch *steps"]) -> Losses:
    """Cross-entropy over the targets that are not -1."""
    losses = jnp.where(targets >= 0, _entropies(logits, targets), 0)
    return losses.reshape(len(losses), -1).sum(axis=1), (targets >= 0).reshape(len(losses), -1).sum(axis=1)


def find(package: str, kind: str, flag: str) -> Any:
    """The `COMPONENT` of a package's module, so that a new kind needs no edit anywhere else."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    kinds = [module.name for module in modules if not module.name.startswith("_")]
    if kind not in kinds:
        raise UserError(f"--config.{flag} is {kind!r}; choose from {', '.join(kinds)}")
    return importlib.import_module(f"{package}.{kind}").COMPONENT
