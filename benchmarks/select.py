"""The bundled model's MCSM on 500 nodes, a training step and the maps, against the same network in PyTorch."""

import argparse
from collections.abc import Iterator

import jax
import numpy as np

from benchmarks import albums
from benchmarks.timing import Row, compare, in_new_process, sides
from vst_jax.config import DTYPES
from vst_jax.formats.model_folder import STARTER, ModelFolder
from vst_jax.parallel.devices import Batch
from vst_jax.pipeline import Pipeline
from vst_jax.selectors.mcsm import McsmSelector
from vst_jax.training.steps import optimiser, training_step
from vst_jax.types.trees import PyTree


class Ours:
    def __init__(self, batch: Batch, dtype: str) -> None:
        model = Pipeline.load(STARTER)
        recipe, params = model.model.recipe, model.model.parts["selector"].arrays
        self._batch, self._selector = batch, McsmSelector(recipe, model.lexicon, dtype)
        self._weights, devices = self._selector.planning_weights(params), self._selector.devices
        tx = optimiser(recipe.selector.schedule, 1000)
        self._step = training_step(self._selector, tx, recipe.selector.schedule, devices)
        self._state = devices.place_state({"params": params, "optimiser": tx.init(params), "step": np.int32(0)})
        self._fixed = devices.replicate({"frozen": {}, "constants": self._selector.constants, "seed": np.uint32(0)})

    def maps(self, stories: int, returned: bool = False) -> PyTree:
        maps = self._selector.scored(self._weights, {name: rows[:stories] for name, rows in self._batch.items()})
        return maps if returned else None

    def train(self, stories: int) -> None:
        rows = self._selector.devices.shard({name: rows[:stories] for name, rows in self._batch.items()})
        self._state, _ = jax.block_until_ready(self._step(self._state, self._fixed, rows))


def _inputs() -> tuple[Batch, PyTree]:
    model = Pipeline.load(STARTER)
    batch = albums.features(model, 32)
    gold = (np.random.default_rng(0).random(batch["candidates"].shape) < 0.03) & (batch["candidates"] >= 0)
    return batch | {"gold": gold, "paired": gold, "real": np.ones(32, bool)}, jax.device_get(model.selector.constants)


def run(options: argparse.Namespace) -> Iterator[Row]:
    (batch, tables), starter = in_new_process(_inputs)[0], ModelFolder.load(STARTER)
    params = starter.parts["selector"].arrays
    for dtype in DTYPES:
        peer = ("PyTorch", "peers.mcsm:Selector", batch, dtype, params, tables, starter.recipe.selector)
        with sides(("ours", "select:Ours", batch, dtype), peer) as contenders:
            if dtype == "float32":
                for ours, theirs in zip(*(side("maps", 2, True) for side in contenders), strict=True):
                    np.testing.assert_allclose(ours, theirs, atol=2e-3)
            for work, words, stories in (("maps", "maps", 32), ("maps", "maps", 1), ("train", "training step", 16)):
                case = f"{words}, batch {stories}, {dtype}"
                yield from compare(case, contenders, (work, stories), options.repeats, lead_in=True)
