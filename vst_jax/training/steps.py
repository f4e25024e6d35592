"""The training step and the validation step, written once for any devices."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Bool, Float

from vst_jax.components import Component, Losses
from vst_jax.config import Schedule
from vst_jax.parallel.devices import AXIS, Devices
from vst_jax.training.state import FixedState, StepMetrics, TrainBatch, TrainState
from vst_jax.types.trees import AnyArray, Params


class LossSum(NamedTuple):
    """The summed loss of some examples, and the number of its terms."""

    total: Float[Array, ""]
    terms: Float[Array, ""]


class _Sums(NamedTuple):
    """What is added up over microbatches and devices."""

    loss: LossSum
    grads: Params  # The gradient of the loss's total.
    tracked: Params  # New values of the parameters that are tracked and not learned.


def optimiser(schedule: Schedule, steps: int) -> optax.GradientTransformation:
    """Returns AdamW with the schedule's warm-up and cosine decay. Only matrices have weight decay."""
    peak = schedule.learning_rate
    warmup = min(int(schedule.warmup * steps), steps - 1)
    rate = optax.warmup_cosine_decay_schedule(peak / (warmup + 1), peak, warmup, steps, peak * schedule.final_rate)
    is_matrix = functools.partial(jax.tree.map, lambda x: x.ndim > 1)
    return optax.adamw(rate, weight_decay=schedule.weight_decay, mask=is_matrix)


def _sum_real(losses: Losses, is_real: Bool[AnyArray, " batch"]) -> LossSum:
    total = jnp.where(is_real, losses.totals, 0).sum()
    terms = jnp.where(is_real, losses.counts, 0).sum()
    return LossSum(total.astype(jnp.float32), terms.astype(jnp.float32))


def training_step[Config, Item, Inputs, Constants](
    component: Component[Config, Item, Inputs, Constants],
    tx: optax.GradientTransformation,
    schedule: Schedule,
    devices: Devices,
) -> Callable[[TrainState, FixedState[Constants], TrainBatch[Inputs]], tuple[TrainState, StepMetrics]]:
    """Returns the compiled step, which gives the next state in the memory of the last, and its metrics."""
    microbatches = schedule.microbatches

    def sums_on_one_device(shared: tuple[Params, FixedState[Constants], AnyArray], batch: TrainBatch[Inputs]) -> _Sums:
        params, fixed, step = shared
        # The hardware's generator makes dropout masks several times faster than JAX's default.
        key = jax.random.fold_in(jax.random.key(fixed.seed, impl="rbg"), step)
        key = jax.random.fold_in(key, jax.lax.axis_index(AXIS))

        def total_loss(params: Params, index: Array | int) -> tuple[Array, tuple[LossSum, Params]]:
            part = jax.tree.map(lambda x: x.reshape(microbatches, -1, *x.shape[1:])[index], batch)
            rngs = {"dropout": jax.random.fold_in(key, index)}
            losses = component.loss(fixed.frozen_params | params, fixed.constants, part.inputs, rngs)
            loss = _sum_real(losses, part.is_real)
            return loss.total, (loss, losses.tracked)

        def microbatch_sums(index: Array | int) -> _Sums:
            grads, (loss, tracked) = jax.grad(total_loss, has_aux=True)(params, index)
            return _Sums(loss, grads, tracked)

        def add_microbatch(index: Array, sums: _Sums) -> _Sums:
            return optax.tree.add(sums, microbatch_sums(index))

        if microbatches == 1:
            sums = microbatch_sums(0)
        else:
            zeros = optax.tree.zeros_like(jax.eval_shape(microbatch_sums, 0))
            sums = jax.lax.fori_loop(0, microbatches, add_microbatch, zeros)
        # Each device has the gradient of its own rows alone, since `Devices.shard_map` sums nothing by itself.
        return jax.lax.psum(sums, AXIS) if devices.count > 1 else sums

    def step(
        state: TrainState, fixed: FixedState[Constants], batch: TrainBatch[Inputs]
    ) -> tuple[TrainState, StepMetrics]:
        loss, grads, tracked = devices.shard_map(sums_on_one_device)((state.params, fixed, state.step), batch)
        # Dividing only after the sum gives every token the same weight, whichever device and microbatch it was in. With
        # the clipping in the same factor, the gradients need no pass of their own.
        count = loss.terms.clip(1)
        norm = optax.tree.norm(grads) / count
        grads = optax.tree.scale(jnp.minimum(1, schedule.clip_norm / norm) / count, grads)
        updates, opt_state = tx.update(grads, state.opt_state, state.params)
        params = optax.apply_updates(state.params, updates)
        params |= optax.tree.scale(1 / (microbatches * devices.count), tracked)
        return TrainState(params, opt_state, state.step + 1), StepMetrics(loss.total / count, norm)

    return devices.compile_step(step)


def validation_step[Config, Item, Inputs, Constants](
    component: Component[Config, Item, Inputs, Constants], devices: Devices
) -> Callable[[tuple[Params, FixedState[Constants]], TrainBatch[Inputs]], LossSum]:
    """Returns the compiled function that sums a batch's loss over all devices."""

    def validation_loss(shared: tuple[Params, FixedState[Constants]], batch: TrainBatch[Inputs]) -> LossSum:
        params, fixed = shared
        losses = component.loss(fixed.frozen_params | params, fixed.constants, batch.inputs, {})
        return jax.lax.psum(_sum_real(losses, batch.is_real), AXIS)

    return devices.compile_sum(validation_loss)
