"""The training loop, which is the same for every stage of every model, on any devices."""

import dataclasses
import math
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from vst_jax.components.component import Component, Stage
from vst_jax.data import batches
from vst_jax.data.batches import Example
from vst_jax.errors import Stopped, UserError
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import Devices, fetch
from vst_jax.training.checkpoints import Checkpoints, open_checkpoints
from vst_jax.training.feed import Feed
from vst_jax.training.metric_writer import open_journal
from vst_jax.training.steps import optimiser, training_step, validation_step
from vst_jax.training.workdir import Workdir
from vst_jax.types.trees import PyTree

_QUEUED = 4  # Steps that the host may be ahead of the device: enough to keep it busy, few enough to stop in time.
_TRACED = range(10, 15)  # The steps after a start that the profiler sees.


@dataclasses.dataclass(frozen=True)
class Run:
    """What all stages share."""

    workdir: Workdir
    devices: Devices
    told_to_stop: Callable[[], bool]
    profile: bool = False

    def fit(
        self, component: Component, training: Sequence[Example], validation: Sequence[Example], params: PyTree = None
    ) -> PyTree:
        """Runs each of the component's stages, from `params` or from new ones."""
        if params is None:
            params = component.warmed(first_params(component, training), training)
        feeds = Feed(component, training), Feed(component, validation)
        for stage in component.stages():
            if stage.schedule.epochs:
                params = StageTrainer(self, component, stage, *feeds).train(params)
        return params


def first_params(component: Component, training: Sequence[Example]) -> PyTree:
    example = Feed(component, [training[0]]).inputs(np.zeros(jax.process_count(), int), (), None)
    return fetch(component.init(jax.random.key(component.recipe.seed), example))


class StageTrainer:
    def __init__(self, run: Run, component: Component, stage: Stage, training: Feed, validation: Feed) -> None:
        self._run, self._component, self._stage = run, component, stage
        self._training, self._validation = training, validation
        epoch = math.ceil(len(training) / stage.schedule.batch_size)
        self._steps = math.ceil(stage.schedule.epochs * epoch)
        self._validate_every = math.ceil(stage.schedule.validate_every * epoch)
        self._seed = zlib.crc32(stage.name.encode(), component.recipe.seed)
        self._tx = optimiser(stage.schedule, self._steps)
        self._totals = validation_step(component, run.devices)

    def train(self, params: PyTree) -> PyTree:
        """Runs the stage, from its checkpoint if it has one. The parameters come and go in host memory."""
        stage, workdir = self._stage, self._run.workdir
        frozen = {name: value for name, value in params.items() if stage.trains and name not in stage.trains}
        trained = {name: value for name, value in params.items() if name not in frozen}
        moments = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(self._tx.init, trained))
        saved = {
            "state": {"params": trained, "optimiser": moments, "step": np.array(0, np.int32)},
            "best": {"step": np.array(0, np.int32), "loss": np.array(np.inf, np.float32)},
        }
        with open_checkpoints(workdir.checkpoints / stage.name, workdir.check_held) as checkpoints:
            if done := checkpoints.latest():
                saved = checkpoints.restore(done, saved)
            if done < self._steps:
                saved = self._loop(saved, frozen, done, checkpoints)
            if stage.schedule.keep == "best" and 0 < saved["best"]["step"] < saved["state"]["step"]:
                saved = checkpoints.restore(int(saved["best"]["step"]), saved)
        return frozen | saved["state"]["params"]

    def _loop(self, saved: PyTree, frozen: PyTree, done: int, checkpoints: Checkpoints) -> PyTree:
        run, devices, recipe, name = self._run, self._run.devices, self._component.recipe, self._stage.name
        schedule, steps = self._stage.schedule, self._steps
        train_step = training_step(self._component, self._tx, schedule, devices)
        state, best = devices.place_state(saved["state"]), saved["best"]
        fixed = {"frozen": frozen, "constants": self._component.constants, "seed": np.array(self._seed, np.uint32)}
        fixed = devices.replicate(fixed)
        kept = range(0, steps, recipe.keep_every or steps)
        with (
            open_journal(run.workdir.path, name, done) as journal,
            self._training.training(devices, schedule.batch_size, self._seed, done, steps) as stream,
            tqdm(stream, name, steps, initial=done, unit=" steps") as progress,
        ):
            recent, since = [], time.monotonic()
            for step, rows in enumerate(progress, done + 1):
                journal.trace(run.profile and step - done in _TRACED)
                state, figures = train_step(state, fixed, rows)
                recent.append(figures)
                jax.block_until_ready(recent[-_QUEUED - 1 : -_QUEUED])
                stops = run.told_to_stop()
                validates = bool(self._validation) and (step % self._validate_every == 0 or step == steps)
                saves = stops or step % recipe.checkpoint_every == 0 or step == steps or step in kept
                if not (validates or saves or step % recipe.log_every == 0):
                    continue

                # Only here does the device run out of work, as the host reads its figures.
                values = jax.tree.map(lambda *each: float(np.mean(each)), *jax.device_get(recent))
                values["stories_per_second"] = round(len(recent) * schedule.batch_size / (time.monotonic() - since), 1)
                if validates:
                    values["val_loss"] = self._validation_loss(state["params"], fixed)
                if not all(map(math.isfinite, values.values())):
                    raise UserError(f"the {name} loss is not finite by step {step}; lower its learning_rate")
                if validates and values["val_loss"] < best["loss"]:
                    saves, best = True, {"step": np.array(step, np.int32), "loss": np.array(values["val_loss"], "f4")}
                samples = self._samples(state["params"], frozen) if validates else []
                journal.log(step, values, samples)
                progress.set_postfix(loss=values["loss"], refresh=False)
                if saves:
                    saved = {"state": fetch(state), "best": best}
                    journal.flush()
                    checkpoints.save(step, saved, keep=[int(best["step"]), *kept])
                if stops:
                    break
                recent, since = [], time.monotonic()
        checkpoints.wait()
        if stops:
            raise Stopped(f"stopped by SIGTERM, and saved at {name} step {step}; the same command again resumes")
        return saved

    def _validation_loss(self, params: PyTree, fixed: PyTree) -> float:
        schedule = self._stage.schedule
        with self._validation.validation(self._run.devices, schedule.batch_size // schedule.microbatches) as stream:
            sums: list[Any] = jax.device_get([self._totals((params, fixed), rows) for rows in stream])
        total, count = np.sum(sums, axis=0, dtype=np.float64)
        return float(total / max(count, 1))

    def _samples(self, params: PyTree, frozen: PyTree) -> list[str]:
        examples, count = self._validation.examples, self._component.recipe.sample_stories
        if not count:
            return []
        params = frozen | fetch(params)
        shown = [examples[index] for index in range(len(examples))[:: max(1, len(examples) // count)][:count]]
        return self._component.samples(params, batches.collate(shown)) if hosts.leads() else []
