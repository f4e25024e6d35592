"""The training loop, which is the same for every stage of every model, on any devices."""

import dataclasses
import math
import time
import zlib
from collections.abc import Callable, Sequence

import jax
import numpy as np
from tqdm import tqdm

from vst_jax.components import Component, Stage
from vst_jax.errors import Stopped, UserError
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import Devices, fetch
from vst_jax.training.checkpoints import Checkpoints, open_checkpoints
from vst_jax.training.feed import Feed
from vst_jax.training.metric_writer import open_metric_writer
from vst_jax.training.state import Checkpoint, FixedState, StepMetrics
from vst_jax.training.steps import optimiser, training_step, validation_step
from vst_jax.training.workdir import Workdir
from vst_jax.types.trees import Params

_QUEUED = 4  # The host may be this many steps ahead of the device: enough to keep it busy, few enough to stop in time.
_TRACED = range(10, 15)  # The profiler sees these steps after a start.


@dataclasses.dataclass(frozen=True)
class Run:
    """What all the stages of one training run share."""

    workdir: Workdir
    devices: Devices
    told_to_stop: Callable[[], bool]  # It is asked after each step.
    profile: bool = False

    def fit[Config, Item, Inputs, Constants](
        self,
        component: Component[Config, Item, Inputs, Constants],
        training: Sequence[Item],
        validation: Sequence[Item],
        params: Params | None = None,
    ) -> Params:
        """Runs each of a component's stages, from `params` or from new ones, and returns the trained parameters."""
        if params is None:
            params = new_params(component, training)
        training_feed = Feed(component, training)
        validation_feed = Feed(component, validation)
        for stage in component.stages():
            if stage.schedule.epochs:
                params = StageTrainer(self, component, stage, training_feed, validation_feed).train(params)
        return params


def new_params[Config, Item, Inputs, Constants](
    component: Component[Config, Item, Inputs, Constants], training: Sequence[Item]
) -> Params:
    """Returns the parameters that a component starts from when it is trained anew."""
    return component.warm_start(random_params(component, training), training)


def random_params[Config, Item, Inputs, Constants](
    component: Component[Config, Item, Inputs, Constants], training: Sequence[Item]
) -> Params:
    """Returns a component's parameters as `init` gives them, in the host's memory."""
    if not component.stages():
        return {}
    one_row_a_host = np.zeros(jax.process_count(), int)
    batch = Feed(component, [training[0]]).batch(one_row_a_host, (), None)
    return fetch(component.init(jax.random.key(component.environment.recipe.seed), batch.inputs))


class StageTrainer[Config, Item, Inputs, Constants]:
    """Trains one stage of one component."""

    def __init__(
        self,
        run: Run,
        component: Component[Config, Item, Inputs, Constants],
        stage: Stage,
        training: Feed[Config, Item, Inputs, Constants],
        validation: Feed[Config, Item, Inputs, Constants],
    ) -> None:
        self._run = run
        self._component = component
        self._recipe = component.environment.recipe
        self._stage = stage
        self._training = training
        self._validation = validation
        steps_per_epoch = training.steps_per_epoch(stage.schedule.batch_size)
        self._steps = math.ceil(stage.schedule.epoch_count(steps_per_epoch) * steps_per_epoch)
        self._validate_every = math.ceil(stage.schedule.validate_every * steps_per_epoch)
        self._seed = zlib.crc32(stage.name.encode(), self._recipe.seed)
        self._tx = optimiser(stage.schedule, self._steps)
        self._validation_step = validation_step(component, run.devices)

    def train(self, params: Params) -> Params:
        """Runs the stage, from its checkpoint if it has one. The parameters come and go in the host's memory."""
        stage = self._stage
        workdir = self._run.workdir
        frozen = {name: value for name, value in params.items() if stage.trains and name not in stage.trains}
        checkpoint = Checkpoint.first({name: params[name] for name in params if name not in frozen}, self._tx)
        with open_checkpoints(workdir.checkpoints / stage.name, workdir.check_held) as checkpoints:
            done = checkpoints.latest()
            if done:
                checkpoint = checkpoints.restore(done, checkpoint)
            if done < self._steps:
                checkpoint = self._loop(checkpoint, frozen, done, checkpoints)
            if stage.schedule.keep == "best" and 0 < checkpoint.best_step < checkpoint.state.step:
                checkpoint = checkpoints.restore(checkpoint.best_step, checkpoint)
        return frozen | checkpoint.state.params

    def _loop(self, checkpoint: Checkpoint, frozen: Params, done: int, checkpoints: Checkpoints) -> Checkpoint:
        """Runs the steps after `done`, and returns the last checkpoint."""
        run = self._run
        recipe = self._recipe
        name = self._stage.name
        schedule = self._stage.schedule
        train_step = training_step(self._component, self._tx, schedule, run.devices)
        state = run.devices.place_state(checkpoint.state)
        fixed = run.devices.replicate(FixedState(frozen, self._component.constants, np.array(self._seed, np.uint32)))
        kept_steps = range(0, self._steps, recipe.keep_every or self._steps)
        with (
            open_metric_writer(run.workdir.path, name, done) as metric_writer,
            self._training.training(run.devices, schedule.batch_size, self._seed, done, self._steps) as batches,
            tqdm(batches, name, self._steps, initial=done, unit=" steps") as progress,
        ):
            unlogged: list[StepMetrics] = []
            last_logged = time.monotonic()
            for step, batch in enumerate(progress, done + 1):
                metric_writer.trace(run.profile and step - done in _TRACED)
                state, step_metrics = train_step(state, fixed, batch)
                unlogged.append(step_metrics)
                jax.block_until_ready(unlogged[-_QUEUED - 1 : -_QUEUED])

                stops = run.told_to_stop()
                is_last = step == self._steps
                validates = len(self._validation) > 0 and (is_last or step % self._validate_every == 0)
                saves = stops or is_last or step % recipe.checkpoint_every == 0 or step in kept_steps
                if not (validates or saves or step % recipe.log_every == 0):
                    continue

                # Only from here on does the device run out of work, as the host reads its metrics.
                metrics = self._mean_metrics(unlogged, last_logged)
                if validates:
                    metrics["val_loss"] = self._validation_loss(state.params, fixed)
                if not all(map(math.isfinite, metrics.values())):
                    raise UserError(f"the {name} loss is not finite by step {step}; lower its learning_rate")
                metric_writer.write(step, metrics, self._preview(state.params, frozen) if validates else [])
                progress.set_postfix(loss=metrics["loss"], refresh=False)

                # The loss is compared as it is stored, so that a resumed run decides alike.
                if validates and np.float32(metrics["val_loss"]) < checkpoint.best_loss:
                    saves = True
                    checkpoint = Checkpoint(checkpoint.state, step, float(np.float32(metrics["val_loss"])))
                if saves:
                    checkpoint = dataclasses.replace(checkpoint, state=fetch(state))
                    metric_writer.flush()
                    checkpoints.save(step, checkpoint, keep=[checkpoint.best_step, *kept_steps])
                if stops:
                    break
                unlogged = []
                last_logged = time.monotonic()
        checkpoints.wait()
        if stops:
            raise Stopped(f"stopped by SIGTERM, and saved at {name} step {step}; the same command again resumes")
        return checkpoint

    def _mean_metrics(self, steps: list[StepMetrics], since: float) -> dict[str, float]:
        means = jax.tree.map(lambda *values: float(np.mean(values)), *jax.device_get(steps))
        stories = len(steps) * self._stage.schedule.batch_size
        return means._asdict() | {"stories_per_second": round(stories / (time.monotonic() - since), 1)}

    def _validation_loss(self, params: Params, fixed: FixedState[Constants]) -> float:
        schedule = self._stage.schedule
        with self._validation.validation(self._run.devices, schedule.batch_size // schedule.microbatches) as batches:
            sums = jax.device_get([self._validation_step((params, fixed), batch) for batch in batches])
        total, count = np.sum(sums, axis=0, dtype=np.float64)
        return float(total / max(count, 1))

    def _preview(self, params: Params, frozen: Params) -> list[str]:
        """Returns what the component makes of a few evenly spaced validation examples."""
        count = self._recipe.sample_stories
        if not count:
            return []
        params = frozen | fetch(params)  # If the state is sharded, every host must take part in this.
        if not hosts.leads():
            return []
        examples = self._validation.examples
        stride = max(1, len(examples) // count)
        return self._component.preview(params, examples[: stride * count : stride])
