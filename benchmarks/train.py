"""Times a training step of BART with AdamW, clipping and dropout, in full and by LoRA, against transformers."""

import argparse
import itertools
from collections.abc import Iterator
from typing import NamedTuple, override

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from benchmarks import checkpoints
from benchmarks.machine import DTYPES, bart_weights, machine
from benchmarks.timing import Row, compare, sides
from vst_jax.backbones import pretrained
from vst_jax.components import Component, Losses, Rngs, token_losses
from vst_jax.config import Schedule
from vst_jax.nn import lora
from vst_jax.parallel.devices import one_device
from vst_jax.training.state import FixedState, TrainBatch, TrainState
from vst_jax.training.steps import optimiser, training_step
from vst_jax.types.trees import AnyArray, Params

TOKENS = 64  # The source has this many tokens, and so has the target.
DROPOUT = 0.1
LEARNING_RATE = 1e-5
LORA_RANK = 16
LORA_SCALE = 2.0  # The peer's LoRA has the same.


class TokenPairs(NamedTuple):
    """What BART reads and what it should write, for each row of a batch."""

    source: Int[AnyArray, "batch source"]
    target: Int[AnyArray, "batch length"]


class Ours(Component[None, None, TokenPairs, None]):
    """Our side of the benchmark: the product's own step, around a BART with no photos and its whole vocabulary.

    That step needs only a component's loss, so this one has no settings and no environment. With a `rank` of zero,
    every weight is trained.
    """

    def __init__(self, folder: str, dtype: str, rank: int) -> None:
        base = pretrained.bart(folder, dtype, DROPOUT)
        self._module = base.module
        self._devices = one_device()
        weights = base.params()
        if dtype == "float32" and jax.default_backend() != "cpu":
            # PyTorch multiplies in full precision, where JAX on a GPU would use TF32.
            jax.config.update("jax_default_matmul_precision", "highest")
        if rank:
            params = {"lora": lora.init(weights, rank, jax.random.key(0))}
            frozen_params = {"bart": pretrained.cast_matrices(weights, dtype, "tokens")}
        else:
            params = {"bart": weights}
            frozen_params = {}
        schedule = Schedule(learning_rate=LEARNING_RATE)
        tx = optimiser(schedule, 1000)
        self._step = training_step(self, tx, schedule, self._devices)
        self._state = self._devices.place_state(TrainState(params, tx.init(params), step=np.array(0, np.int32)))
        self._fixed = self._devices.replicate(FixedState(frozen_params, constants=None, seed=np.array(0, np.uint32)))

    @override
    def loss(self, params: Params, constants: None, inputs: TokenPairs, rngs: Rngs) -> Losses:
        variables = {"params": params["bart"], "lora": lora.scaled(params.get("lora", {}), LORA_SCALE)}
        previous = jnp.roll(inputs.target, 1, axis=1).at[:, 0].set(self._module.config.decoder_start_token_id)
        logits = self._module.apply(variables, inputs.source, inputs.source > 0, previous, rngs=rngs)
        return token_losses(logits, inputs.target)

    def plain_loss(self, source: np.ndarray, target: np.ndarray) -> float:
        """Returns the mean loss of the target's tokens, without dropout."""
        params = self._fixed.frozen_params | self._state.params
        totals, counts = jax.jit(self.loss)(params, {}, TokenPairs(source, target), {})
        return float(totals.sum() / counts.sum())

    def train(self, source: np.ndarray, target: np.ndarray, steps: int) -> None:
        """Takes a given number of steps on one batch, and waits for the last."""
        for _ in range(steps):
            batch = TrainBatch(TokenPairs(source, target), is_real=np.ones(len(source), bool))
            self._state, _ = self._step(self._state, self._fixed, self._devices.shard(batch))
        jax.block_until_ready(self._state)


def run(options: argparse.Namespace) -> Iterator[Row]:
    """Yields a row for each method, type and batch size, once the sides have agreed on the loss."""
    # A GPU needs several steps in a row to hide their launches, and a larger batch to be full.
    steps = 10 if machine().gpu else 1
    sizes = (16, 128) if machine().gpu else (16,)
    weights = sum(bart_weights(checkpoints.BART[options.size]))
    with checkpoints.bart(options) as folder:
        for rank, dtype in itertools.product((0, LORA_RANK), DTYPES):
            # The passes are the forward one, the inputs' gradient and, without a LoRA, the weights' gradient.
            passes = 2 if rank else 3
            peer = ("transformers", "peers.bart:Trainer", folder, dtype, rank, DROPOUT, LEARNING_RATE)
            with sides(("ours", "train:Ours", folder, dtype, rank), peer) as contenders:
                for size in sizes:
                    source, target = np.random.default_rng(0).integers(4, 20_000, (2, size, TOKENS))
                    if dtype == "float32" and size == sizes[0]:
                        our_loss, peer_loss = (side("plain_loss", source[:2], target[:2]) for side in contenders)
                        np.testing.assert_allclose(our_loss, peer_loss, rtol=1e-4)
                    floor = steps * machine().floor(dtype, weights, passes * size * TOKENS)
                    case = f"{'LoRA' if rank else 'full'}, {steps} × batch {size}, {dtype}"
                    work = ("train", source, target, steps)
                    yield from compare(case, contenders, work, options.repeats, floor, lead_in=True, peers_warm=True)
