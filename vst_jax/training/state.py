"""The records that a training step takes and gives."""

import dataclasses
from typing import NamedTuple, Self

import jax
import numpy as np
import optax
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int, UInt32

from vst_jax.types.trees import AnyArray, Params, PyTree


class TrainState(struct.PyTreeNode):
    """What each step changes."""

    params: Params  # The parameters that this stage trains.
    opt_state: optax.OptState
    step: Int[AnyArray, ""]  # The number of steps that are done.


class FixedState[Constants](struct.PyTreeNode):
    """What every step of a stage reads, and none changes."""

    frozen_params: Params  # The parameters that this stage does not train.
    constants: Constants
    seed: UInt32[AnyArray, ""]


class TrainBatch[Inputs](struct.PyTreeNode):
    """A component's inputs for one step."""

    inputs: Inputs
    is_real: Bool[AnyArray, " batch"]  # The other rows only fill the last batch of an epoch.


class StepMetrics(NamedTuple):
    """What a step reports."""

    loss: Float[Array, ""]
    gradient_norm: Float[Array, ""]


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A stage's state in the host's memory, with the best validation loss so far and its step."""

    state: TrainState
    best_step: int = 0
    best_loss: float = float("inf")

    @classmethod
    def first(cls, params: Params, tx: optax.GradientTransformation) -> Self:
        """Returns the state before the first step. Its zeros take no device memory, and so may be of any size."""
        shapes = jax.eval_shape(tx.init, params)
        opt_state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return cls(TrainState(params, opt_state, np.array(0, np.int32)))

    def to_tree(self) -> PyTree:
        """Returns the checkpoint in the layout that is stored."""
        return {
            "state": {"params": self.state.params, "optimiser": self.state.opt_state, "step": self.state.step},
            "best": {"step": np.array(self.best_step, np.int32), "loss": np.array(self.best_loss, np.float32)},
        }

    @classmethod
    def from_tree(cls, tree: PyTree) -> Self:
        """Returns the checkpoint that `to_tree` laid out."""
        state = TrainState(tree["state"]["params"], tree["state"]["optimiser"], tree["state"]["step"])
        return cls(state, int(tree["best"]["step"]), float(tree["best"]["loss"]))
