"""The paper's full-size steps, lowered for accelerators that are not here."""

import re

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType

from benchmarks import shapes
from vst_jax import recipes
from vst_jax.decoding.sampling import Nucleus
from vst_jax.parallel.devices import AXIS, Devices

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


@pytest.mark.parametrize("part", [0, 1], ids=["selector", "writer"])
def test_a_training_step_multiplies_in_bfloat16_and_keeps_a_donated_float32_state(components, part):
    step, (state, fixed, rows) = shapes.last_stage(components[part], DEVICES)
    text = exported(step, state, fixed, rows).mlir_module()
    assert re.search(r"dot_general.*bf16>, tensor<\w*bf16>\) -> tensor<\w*f32>", text)
    assert "all_reduce" in text
    assert len(re.findall(r"tf\.aliasing_output|jax\.buffer_donor", text)) >= len(jax.tree.leaves(state))
    params = jax.tree.leaves(state["params"])
    assert {x.dtype.name for x in params} == {"float32"}
    if part:
        whole, each = (
            sum(np.prod(shape(x)) for x in params) for shape in (np.shape, lambda x: x.sharding.shard_shape(x.shape))
        )
        assert (round(whole / 1e6), each < whole / 15) == (408, True)  # bart-large's 406 million, and the projection.


def test_planning_and_decoding_need_no_word_between_devices(components):
    selector, writer = components
    selector.devices = writer.devices = DEVICES
    for component in components:
        weights, rows = shapes.weights(component), shapes.inputs(component, 64)
        if component is writer:
            function, weights, rows = (
                writer.compiled(True),
                jax.eval_shape(lambda params: (writer.decoding_weights(params), Nucleus(1, 0.9, 0.9)), weights[0]),
                (rows, np.zeros(64, np.uint32)),
            )
        else:
            function = selector.compiled_scores
        result = exported(function, shapes.placed(weights, DEVICES, "shared"), shapes.placed(rows, DEVICES, "rows"))
        assert result.out_avals[0].shape == ((64, 1, 128) if component is writer else (64, 500, 500))
        assert "all_reduce" not in result.mlir_module()
