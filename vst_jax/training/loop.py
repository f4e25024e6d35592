"""The training loop, which is the same for every stage of every model."""

import functools
import math
import time
import zlib
from collections.abc import Sequence

import jax
import numpy as np
import optax
from jaxtyping import Array
from tqdm import tqdm

from vst_jax import parallel
from vst_jax.component import Component, Stage
from vst_jax.config import Schedule
from vst_jax.data import batches
from vst_jax.data.batches import Example
from vst_jax.errors import UserError
from vst_jax.parallel import Batch, Tree
from vst_jax.training.checkpoints import open_checkpoints
from vst_jax.training.workdir import Workdir


def optimiser(schedule: Schedule, steps: int) -> optax.GradientTransformation:
    peak, warmup = schedule.learning_rate, min(int(schedule.warmup * steps), steps - 1)
    rate = optax.warmup_cosine_decay_schedule(peak / (warmup + 1), peak, warmup, steps, peak * schedule.final_rate)
    matrices = functools.partial(jax.tree.map, lambda x: x.ndim > 1)
    adam = optax.adamw(rate, weight_decay=schedule.weight_decay, mask=matrices)
    return optax.chain(optax.clip_by_global_norm(schedule.clip_norm), adam)


def make_step(component: Component, tx: optax.GradientTransformation) -> jax.stages.Wrapped:
    def step(state: Tree, frozen: Tree, constants: Tree, inputs: Batch, key: Array, number: int) -> tuple[Tree, Array]:
        def mean_loss(trained: Tree) -> Array:
            rngs = {"dropout": jax.random.fold_in(key, number)}
            totals, counts = component.loss(frozen | trained, constants, inputs, rngs)
            return totals.sum() / counts.sum().clip(1)

        loss, gradients = jax.value_and_grad(mean_loss)(state["params"])
        updates, moments = tx.update(gradients, state["optimiser"], state["params"])
        return {"params": optax.apply_updates(state["params"], updates), "optimiser": moments}, loss

    return jax.jit(step, donate_argnames="state")


def validation_loss(component: Component, params: Tree, examples: Sequence[Example], size: int) -> float:
    """Over every example once, with the same noise each time."""
    random, total, count = np.random.default_rng(0), 0.0, 0.0
    for batch in batches.in_order(examples, size):
        inputs = parallel.pad_rows(component.inputs(batch, random, None), size)
        totals, counts = np.array(_losses(component, params, component.constants, inputs))[:, : len(batch["tags"])]
        total, count = total + totals.sum(), count + counts.sum()
    return float(total / max(count, 1))


@jax.jit(static_argnames="component")
def _losses(component: Component, params: Tree, constants: Tree, inputs: Batch) -> Tree:
    return component.loss(params, constants, inputs, {})


def train_stage(
    component: Component,
    stage: Stage,
    params: Tree,
    training: Sequence[Example],
    validation: Sequence[Example],
    workdir: Workdir,
) -> Tree:
    """Runs a stage, from its checkpoint if it has one, and returns the parameters."""
    recipe, size = component.recipe, stage.schedule.batch_size
    epoch = math.ceil(len(training) / size)
    steps = math.ceil(stage.schedule.epochs * epoch)
    seed = zlib.crc32(stage.name.encode(), recipe.seed)
    frozen = {name: value for name, value in params.items() if stage.trains and name not in stage.trains}
    trained = {name: value for name, value in params.items() if name not in frozen}
    tx = optimiser(stage.schedule, steps)
    # The hardware's generator makes dropout masks several times faster than JAX's default.
    train_step, key = make_step(component, tx), jax.random.key(seed, impl="rbg")

    def finish(step: int, batch: Batch) -> Batch:
        return component.inputs(batch, np.random.default_rng((seed, step)), step / steps)

    with open_checkpoints(workdir.checkpoints / stage.name) as checkpoints:
        done, state = checkpoints.restore({"params": trained, "optimiser": tx.init(trained)})
        workdir.rewind(stage.name, done)
        if done == steps:
            return frozen | state["params"]
        costs = np.array([component.cost(example) for example in training])
        losses, since = [], time.monotonic()
        with (
            batches.shuffled(training, costs, size, seed, range(done, steps), finish) as stream,
            tqdm(stream, stage.name, steps, initial=done, unit=" steps") as progress,
        ):
            for step, inputs in enumerate(progress, done + 1):
                state, loss = train_step(state, frozen, component.constants, inputs, key, step)
                losses.append(loss)
                validates = step % epoch == 0 or step == steps
                saves = step % recipe.checkpoint_every == 0 or step == steps
                if not (validates or saves or step % recipe.log_every == 0):
                    continue
                # Only here does the host wait for the device.
                values = {"loss": float(np.mean(jax.device_get(losses)))}
                if not math.isfinite(values["loss"]):
                    raise UserError(f"the {stage.name} loss is not finite by step {step}; lower its learning_rate")
                values["stories_per_second"] = round(len(losses) * size / (time.monotonic() - since), 1)
                if validates and validation:
                    values["val_loss"] = validation_loss(component, frozen | state["params"], validation, size)
                workdir.log(stage.name, step, **values)
                progress.set_postfix(loss=values["loss"], refresh=False)
                if saves:
                    checkpoints.save(step, state)
                losses, since = [], time.monotonic()
    return frozen | state["params"]
