"""The paper's full-size steps, lowered for accelerators that are not here."""

import dataclasses
import re

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType

from benchmarks import shapes
from vst_jax import recipes
from vst_jax.decoding.sampling import Nucleus
from vst_jax.parallel.devices import AXIS, Devices
from vst_jax.types.drafts import Request
from vst_jax.types.options import Options
from vst_jax.types.trees import Weights
from vst_jax.types.windows import WindowBatch

PLATFORMS = ("tpu", "cuda")
DEVICES = Devices(AbstractMesh((16,), (AXIS,), (AxisType.Auto,)), shard_state=True)


@pytest.fixture(scope="module")
def components(data, tmp_path_factory):
    recipe = recipes.load("mcsm_bart")
    recipe.writer.schedule.microbatches = 2
    return shapes.components(recipe, data / "generated/bart/tokenizer.json", tmp_path_factory.mktemp("bart"))


def exported(function, *arguments):
    result = jax.export.export(function, platforms=PLATFORMS)(*arguments)
    assert (result.platforms, result.nr_devices) == (PLATFORMS, 16)
    assert "callback" not in result.mlir_module()
    return result


@pytest.mark.slow
@pytest.mark.parametrize("part", [0, 1], ids=["selector", "writer"])
def test_a_training_step_multiplies_in_bfloat16_and_keeps_a_donated_float32_state(components, part):
    step, (state, fixed, rows) = shapes.last_stage(components[part], DEVICES)
    text = exported(step, state, fixed, rows).mlir_module()
    assert re.search(r"dot_general.*bf16>, tensor<\w*bf16>\) -> tensor<\w*f32>", text)
    assert "all_reduce" in text
    assert len(re.findall(r"tf\.aliasing_output|jax\.buffer_donor", text)) >= len(jax.tree.leaves(state))
    params = jax.tree.leaves(state.params)
    assert {x.dtype.name for x in params} == {"float32"}
    if part:
        total = sum(np.prod(x.shape) for x in params)
        per_device = sum(np.prod(x.sharding.shard_shape(x.shape)) for x in params)
        assert round(total / 1e6) == 408  # These are bart-large's 406 million, and the projection.
        assert per_device < total / 15


def on_all_devices(component):
    environment = dataclasses.replace(component.environment, devices=DEVICES)
    return type(component)(component.config, environment, component.words)


def exported_by_rows(function, weights, rows):
    return exported(function, shapes.placed(weights, DEVICES, "shared"), shapes.placed(rows, DEVICES, "rows"))


def test_planning_needs_no_word_between_devices(components):
    selector = on_all_devices(components[0])
    windows = WindowBatch.stack([shapes.example(selector).window] * 64)
    result = exported_by_rows(selector.compiled_predict, Weights(*shapes.weights(selector)), windows)
    assert result.out_avals[0].shape == (64, 500, 500)
    assert "all_reduce" not in result.mlir_module()


@pytest.mark.slow
def test_decoding_needs_no_word_between_devices(components):
    writer = on_all_devices(components[1])
    params, _ = shapes.weights(writer)
    weights = jax.eval_shape(lambda params: (writer.decoding_weights(params), Nucleus(1, 0.9, 0.9)), params)
    requests = [Request(shapes.example(writer).window, concepts=[[]] * 5, options=Options())] * 64
    inputs = writer.decoding_inputs(requests).replace(prompt=writer.prompt(requests, shapes.LENGTHS.prompt))
    result = exported_by_rows(writer.compiled_generate(True), weights, inputs)
    assert result.out_avals[0].shape == (64, 1, 128)
    assert "all_reduce" not in result.mlir_module()
