"""The training step and the validation step, written once for any devices."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from vst_jax.component import Component
from vst_jax.config import Schedule
from vst_jax.parallel import AXIS, Batch, Devices, Tree


def optimiser(schedule: Schedule, steps: int) -> optax.GradientTransformation:
    peak, warmup = schedule.learning_rate, min(int(schedule.warmup * steps), steps - 1)
    rate = optax.warmup_cosine_decay_schedule(peak / (warmup + 1), peak, warmup, steps, peak * schedule.final_rate)
    matrices = functools.partial(jax.tree.map, lambda x: x.ndim > 1)
    adam = optax.adamw(rate, weight_decay=schedule.weight_decay, mask=matrices)
    return optax.chain(optax.clip_by_global_norm(schedule.clip_norm), adam)


def _totals(
    component: Component, params: Tree, fixed: Tree, rows: Batch, rngs: dict[str, Array]
) -> tuple[Array, Array]:
    """The summed loss of the real rows, and the number of its terms."""
    totals, counts = component.loss(fixed["frozen"] | params, fixed["constants"], rows, rngs)
    return jnp.where(rows["real"], totals, 0).sum(), jnp.where(rows["real"], counts, 0).sum().astype(jnp.float32)


def training_step(component: Component, tx: optax.GradientTransformation, microbatches: int, devices: Devices) -> Any:
    """`(state, fixed, rows)` to the next state and the step's figures.

    `state` holds `params`, `optimiser` and `step`; `fixed` holds `frozen` parameters, `constants` and a `seed`.
    """

    def gradients(shared: tuple[Tree, Tree, Array], rows: Batch) -> tuple[Array, Tree]:
        params, fixed, step = shared
        # The hardware's generator makes dropout masks several times faster than JAX's default.
        key = jax.random.fold_in(jax.random.key(fixed["seed"], impl="rbg"), step)
        key = jax.random.fold_in(key, jax.lax.axis_index(AXIS))

        def part(index: Array | int) -> Tree:
            own = jax.tree.map(lambda x: x.reshape(microbatches, -1, *x.shape[1:])[index], rows)
            totals = functools.partial(_totals, component, fixed=fixed, rows=own)
            return jax.value_and_grad(totals, has_aux=True)(params, rngs={"dropout": jax.random.fold_in(key, index)})

        if microbatches == 1:
            sums = part(0)
        else:
            zeros = (jnp.float32(0), jnp.float32(0)), optax.tree.zeros_like(params)
            sums = jax.lax.fori_loop(0, microbatches, lambda index, sums: optax.tree.add(sums, part(index)), zeros)
        # Dividing only after the sum gives every token the same weight, whichever device and part it was in.
        (total, count), summed = jax.lax.psum(sums, AXIS)
        return jax.tree.map(lambda x: x * (1 / count.clip(1)), (total, summed))

    def step(state: Tree, fixed: Tree, rows: Batch) -> tuple[Tree, Tree]:
        loss, slopes = devices.across(gradients)((state["params"], fixed, state["step"]), rows)
        updates, moments = tx.update(slopes, state["optimiser"], state["params"])
        state = {
            "params": optax.apply_updates(state["params"], updates),
            "optimiser": moments,
            "step": state["step"] + 1,
        }
        return state, {"loss": loss, "gradient_norm": optax.tree.norm(slopes)}

    return devices.compile_step(step)


def validation_step(component: Component, devices: Devices) -> Any:
    """`((params, fixed), rows)` to the summed loss and the number of its terms."""

    def totals(shared: tuple[Tree, Tree], rows: Batch) -> tuple[Array, Array]:
        return jax.lax.psum(_totals(component, shared[0], shared[1], rows, {}), AXIS)

    return devices.compile_sum(totals)
