"""A training step of BART with AdamW, clipping and dropout, in full and by LoRA, against transformers on PyTorch."""

import argparse
from collections.abc import Iterator

import jax
import numpy as np
from jax import Array

from benchmarks import checkpoints
from benchmarks.machine import bart_weights, machine
from benchmarks.timing import Row, compare, sides
from vst_jax.backbones import pretrained
from vst_jax.components.component import Component, Losses, token_losses
from vst_jax.config import Schedule
from vst_jax.nn import lora
from vst_jax.parallel.devices import Batch, one_device
from vst_jax.training.steps import optimiser, training_step
from vst_jax.types.trees import PyTree

TOKENS, DROPOUT, RATE = 64, 0.1, 1e-5


class Ours(Component):
    """The product's own step, around a BART with no photos and its whole vocabulary."""

    def __init__(self, folder: str, dtype: str, rank: int) -> None:
        base, self.devices = pretrained.bart(folder, dtype, DROPOUT), one_device()
        self.module, weights = base.module, base.params()
        if dtype == "float32" and jax.default_backend() != "cpu":
            jax.config.update("jax_default_matmul_precision", "highest")
        params = {"lora": lora.init(weights, rank, jax.random.key(0))} if rank else {"params": weights}
        frozen = {"params": pretrained.cast_matrices(weights, dtype, "tokens")} if rank else {}
        tx = optimiser(Schedule(learning_rate=RATE), 1000)
        self._step = training_step(self, tx, Schedule(), self.devices)
        self._state = self.devices.place_state({"params": params, "optimiser": tx.init(params), "step": np.int32(0)})
        self._fixed = self.devices.replicate({"frozen": frozen, "constants": {}, "seed": np.uint32(0)})

    def loss(self, params: PyTree, constants: PyTree, inputs: Batch, rngs: dict[str, Array]) -> Losses:
        source, target = inputs["source"], inputs["target"]
        previous = jax.numpy.roll(target, 1, axis=1).at[:, 0].set(self.module.config.decoder_start_token_id)
        return token_losses(self.module.apply(params, source, source > 0, previous, rngs=rngs), target)

    def plain_loss(self, source: np.ndarray, target: np.ndarray) -> float:
        params, inputs = self._fixed["frozen"] | self._state["params"], {"source": source, "target": target}
        totals, counts = jax.jit(self.loss)(params, {}, inputs, {})
        return float(totals.sum() / counts.sum())

    def train(self, source: np.ndarray, target: np.ndarray, steps: int) -> None:
        for _ in range(steps):
            rows = self.devices.shard({"source": source, "target": target, "real": np.ones(len(source), bool)})
            self._state, _ = self._step(self._state, self._fixed, rows)
        jax.block_until_ready(self._state)


def run(options: argparse.Namespace) -> Iterator[Row]:
    # A GPU needs several steps in a row to hide their launches, and a larger batch to be full.
    sizes, steps = ((16, 128), 10) if machine().gpu else ((16,), 1)
    with checkpoints.bart(options) as folder:
        for rank, dtype in ((rank, dtype) for rank in (0, 16) for dtype in ("float32", "bfloat16")):
            peer = ("transformers", "peers.bart:Trainer", folder, dtype, rank, DROPOUT, RATE)
            with sides(("ours", "train:Ours", folder, dtype, rank), peer) as contenders:
                for size in sizes:
                    text = np.random.default_rng(0).integers(4, 20_000, (2, size, TOKENS))
                    if dtype == "float32" and size == sizes[0]:
                        ours, theirs = (side("plain_loss", *text[:, :2]) for side in contenders)
                        np.testing.assert_allclose(ours, theirs, rtol=1e-4)
                    # Forward, the inputs' gradient and, without a LoRA, the weights' gradient.
                    rows = (2 if rank else 3) * size * TOKENS
                    floor = steps * machine().floor(dtype, sum(bart_weights(checkpoints.BART[options.size])), rows)
                    case = f"{'LoRA' if rank else 'full'}, {steps} × batch {size}, {dtype}"
                    yield from compare(
                        case, contenders, ("train", *text, steps), options.repeats, floor, lead_in=True, peers_warm=True
                    )
