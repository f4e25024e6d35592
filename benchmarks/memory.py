"""Reports XLA's count of the memory that a training step needs on each of eight devices, and on a single one."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax

from benchmarks import shapes
from benchmarks.timing import Row, in_new_process
from vst_jax import recipes
from vst_jax.config.settings import with_overrides
from vst_jax.parallel.devices import Devices, mesh
from vst_jax.training import smoke

DEVICES = 8
# Each case has a recipe, the component whose last stage is compiled, and the settings that are changed.
_CASES: list[tuple[str, str, dict[str, bool]]] = [
    ("default", "selector", {}),
    ("default", "writer", {}),
    ("default", "writer", {"remat": True}),
    ("mcsm_bart", "selector", {}),
    ("mcsm_rnn", "writer", {}),
    ("mcsm_bart", "writer", {}),
    ("mcsm_bart", "writer", {"shard_state": True, "remat": True}),
]
# By default XLA orders a CPU's work for concurrency, and not for memory as it does an accelerator's.
_COMPILER_OPTIONS = {"xla_backend_optimization_level": 0, "xla_cpu_enable_concurrency_optimized_scheduler": False}


def _gigabytes(name: str, role: str, settings: dict[str, bool], device_count: int, tokenizer: Path) -> float:
    """Returns the memory that a case needs on each device. It must run in a process that has not used JAX yet."""
    jax.config.update("jax_num_cpu_devices", device_count)
    recipe = with_overrides(recipes.load(name), settings, "--config")
    devices = Devices(mesh(jax.devices("cpu")), recipe.shard_state)
    with tempfile.TemporaryDirectory() as folder:
        selector, writer = shapes.components(recipe, tokenizer, Path(folder))
        step, arguments = shapes.last_stage(writer if role == "writer" else selector, devices)
        memory = step.lower(*arguments).compile(_COMPILER_OPTIONS).memory_analysis()
    return (memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 1e9


def run(options: argparse.Namespace) -> Iterator[Row]:
    """Yields a row for each case, whose peer is the same step on one device."""
    with tempfile.TemporaryDirectory() as scratch:
        tiny_bart = smoke.prepare(recipes.load("smoke"), scratch).writer.base_model()
        tokenizer = Path(tiny_bart, "tokenizer.json")
        for name, role, settings in _CASES:
            on_one = in_new_process(_gigabytes, name, role, settings, 1, tokenizer).result
            on_each = in_new_process(_gigabytes, name, role, settings, DEVICES, tokenizer).result
            case = ", ".join([name, role, *settings, "GB"])
            yield Row(case, on_each, on_one, "one device", on_one / on_each)
