"""Times the maps and a training step of the bundled model's MCSM on 500 nodes, against the same network in PyTorch."""

import argparse
import dataclasses
from collections.abc import Iterator

import jax
import numpy as np

from benchmarks import albums
from benchmarks.machine import DTYPES
from benchmarks.timing import Row, compare, in_new_process, sides
from vst_jax.components import Environment
from vst_jax.formats.model_folder import STARTER, ModelFolder
from vst_jax.pipeline import Pipeline
from vst_jax.selectors.gat import GraphTables
from vst_jax.selectors.mcsm import CorrelationMaps, McsmConfig, McsmInputs, McsmSelector
from vst_jax.training.state import FixedState, TrainBatch, TrainState
from vst_jax.training.steps import optimiser, training_step
from vst_jax.types.windows import Window, WindowBatch

STORIES = 32
_GOLD_SHARE = 0.03  # About this many of a real story's candidates are gold.


class Ours:
    """Our side of the benchmark, which holds the bundled model's selector and some windows with their gold nodes."""

    def __init__(self, windows: list[Window], gold: np.ndarray, dtype: str) -> None:
        model = Pipeline.load(STARTER)
        config = model.recipe.selector
        assert isinstance(config, McsmConfig)
        params = model.folder.parts["selector"].arrays
        self._devices = model.devices
        self._selector = McsmSelector(config, Environment(model.recipe, model.lexicon, dtype, self._devices))
        self._weights = self._selector.planning_weights(params)
        self._windows = windows
        inputs = McsmInputs(WindowBatch.stack(windows), gold=gold, paired=gold)
        self._batch = TrainBatch(inputs, is_real=np.ones(len(windows), bool))

        tx = optimiser(config.schedule, 1000)
        self._step = training_step(self._selector, tx, config.schedule, self._devices)
        self._state = self._devices.place_state(TrainState(params, tx.init(params), step=np.array(0, np.int32)))
        fixed = FixedState(frozen_params={}, constants=self._selector.constants, seed=np.array(0, np.uint32))
        self._fixed = self._devices.replicate(fixed)

    def maps(self, stories: int, returned: bool = False) -> CorrelationMaps | None:
        """Computes M_C and M_I for the first `stories` stories, and returns them only if they are asked for."""
        maps = self._selector.predict_all(self._weights, self._windows[:stories])
        return maps if returned else None

    def train(self, stories: int) -> None:
        """Takes one training step on the first `stories` stories, and waits for it."""
        batch = self._devices.shard(jax.tree.map(lambda rows: rows[:stories], self._batch))
        self._state, _ = jax.block_until_ready(self._step(self._state, self._fixed, batch))


def _inputs() -> tuple[list[Window], np.ndarray, GraphTables]:
    """Returns some windows, random gold nodes for them, and the bundled model's tables in the host's memory."""
    model = Pipeline.load(STARTER)
    windows = albums.windows(model, STORIES)
    is_real = WindowBatch.stack(windows).candidates >= 0
    gold = np.random.default_rng(0).random(is_real.shape) < _GOLD_SHARE
    return windows, gold & np.asarray(is_real), jax.device_get(model.selector.constants)


def run(options: argparse.Namespace) -> Iterator[Row]:
    """Yields the rows of the maps and of a training step in each type, once the sides have agreed on the maps."""
    windows, gold, tables = in_new_process(_inputs).result
    starter = ModelFolder.load(STARTER)
    params = starter.parts["selector"].arrays
    # The peer gets plain dicts, since unpickling our records would import JAX into its process.
    peer_batch = dataclasses.asdict(WindowBatch.stack(windows)) | {"gold": gold}
    peer_tables = dataclasses.asdict(tables)
    peer_config = dataclasses.asdict(starter.recipe.selector)
    for dtype in DTYPES:
        peer = ("PyTorch", "peers.mcsm:Selector", peer_batch, dtype, params, peer_tables, peer_config)
        with sides(("ours", "select:Ours", windows, gold, dtype), peer) as contenders:
            if dtype == "float32":
                our_maps, peer_maps = (side("maps", 2, True) for side in contenders)
                for our_map, peer_map in zip(our_maps, peer_maps, strict=True):
                    np.testing.assert_allclose(our_map, peer_map, atol=2e-3)
            cases = (("maps", "maps", STORIES), ("maps", "maps", 1), ("training step", "train", 16))
            for name, method, stories in cases:
                case = f"{name}, batch {stories}, {dtype}"
                yield from compare(case, contenders, (method, stories), options.repeats, lead_in=True)
