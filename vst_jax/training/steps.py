"""The training step and the validation step, written once for any devices."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from vst_jax.components.component import Component, Losses
from vst_jax.config import Schedule
from vst_jax.parallel.devices import AXIS, Batch, Devices
from vst_jax.types.trees import PyTree


def optimiser(schedule: Schedule, steps: int) -> optax.GradientTransformation:
    peak, warmup = schedule.learning_rate, min(int(schedule.warmup * steps), steps - 1)
    rate = optax.warmup_cosine_decay_schedule(peak / (warmup + 1), peak, warmup, steps, peak * schedule.final_rate)
    matrices = functools.partial(jax.tree.map, lambda x: x.ndim > 1)
    return optax.adamw(rate, weight_decay=schedule.weight_decay, mask=matrices)


def _totals(losses: Losses, rows: Batch) -> tuple[Array, Array]:
    """The summed loss of the real rows, and the number of its terms."""
    total, count = (jnp.where(rows["real"], each, 0).sum().astype(jnp.float32) for each in losses)
    return total, count


def training_step(component: Component, tx: optax.GradientTransformation, schedule: Schedule, devices: Devices) -> Any:
    """`(state, fixed, rows)` to the next state and the step's figures.

    `state` holds `params`, `optimiser` and `step`; `fixed` holds `frozen` parameters, `constants` and a `seed`.
    """
    parts = schedule.microbatches

    def sums(shared: tuple[PyTree, PyTree, Array], rows: Batch) -> PyTree:
        params, fixed, step = shared
        # The hardware's generator makes dropout masks several times faster than JAX's default.
        key = jax.random.fold_in(jax.random.key(fixed["seed"], impl="rbg"), step)
        key = jax.random.fold_in(key, jax.lax.axis_index(AXIS))

        @functools.partial(jax.value_and_grad, has_aux=True)
        def part(params: PyTree, index: Array | int) -> tuple[Array, PyTree]:
            own = jax.tree.map(lambda x: x.reshape(parts, -1, *x.shape[1:])[index], rows)
            rngs = {"dropout": jax.random.fold_in(key, index)}
            losses, tracked = component.training_loss(fixed["frozen"] | params, fixed["constants"], own, rngs)
            total, count = _totals(losses, own)
            return total, (count, tracked)

        if parts == 1:
            summed = part(params, 0)
        else:
            zeros = optax.tree.zeros_like(jax.eval_shape(part, params, 0))
            summed = jax.lax.fori_loop(0, parts, lambda index, rest: optax.tree.add(rest, part(params, index)), zeros)
        return jax.lax.psum(summed, AXIS) if devices.count > 1 else summed

    def step(state: PyTree, fixed: PyTree, rows: Batch) -> tuple[PyTree, PyTree]:
        (total, (count, tracked)), slopes = devices.across(sums)((state["params"], fixed, state["step"]), rows)
        # Dividing only after the sum gives every token the same weight, whichever device and part it was in. With the
        # clipping in the same factor, the gradients need no pass of their own.
        count = count.clip(1)
        norm = optax.tree.norm(slopes) / count
        slopes = optax.tree.scale(jnp.minimum(1, schedule.clip_norm / norm) / count, slopes)
        updates, moments = tx.update(slopes, state["optimiser"], state["params"])
        params = optax.apply_updates(state["params"], updates) | optax.tree.scale(1 / (parts * devices.count), tracked)
        figures = {"loss": total / count, "gradient_norm": norm}
        return {"params": params, "optimiser": moments, "step": state["step"] + 1}, figures

    return devices.compile_step(step)


def validation_step(component: Component, devices: Devices) -> Any:
    """`((params, fixed), rows)` to the summed loss and the number of its terms."""

    def totals(shared: tuple[PyTree, PyTree], rows: Batch) -> tuple[Array, Array]:
        params, fixed = shared
        return jax.lax.psum(_totals(component.loss(fixed["frozen"] | params, fixed["constants"], rows, {}), rows), AXIS)

    return devices.compile_sum(totals)
