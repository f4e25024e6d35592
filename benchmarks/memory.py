"""What a training step needs on each of eight devices, by XLA's own count, beside the same step on one device."""

import argparse
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax

from benchmarks import shapes
from benchmarks.timing import Row, in_new_process
from vst_jax import recipes
from vst_jax.parallel.devices import Devices, mesh
from vst_jax.training import smoke

DEVICES = 8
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
_OPTIONS = {"xla_backend_optimization_level": 0, "xla_cpu_enable_concurrency_optimized_scheduler": False}


def _gigabytes(name: str, part: str, count: int, settings: dict[str, bool], tokenizer: Path) -> float:
    jax.config.update("jax_num_cpu_devices", count)
    recipe = dataclasses.replace(recipes.load(name), **settings)  # type: ignore[arg-type]
    devices = Devices(mesh(jax.devices("cpu")), recipe.shard_state)
    with tempfile.TemporaryDirectory() as folder:
        step, arguments = shapes.last_stage(
            shapes.components(recipe, tokenizer, Path(folder))[part == "writer"], devices
        )
        used = step.lower(*arguments).compile(_OPTIONS).memory_analysis()
    return (used.argument_size_in_bytes + used.temp_size_in_bytes) / 1e9


def run(options: argparse.Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        tokenizer = Path(smoke.prepare(recipes.load("smoke"), scratch).writer.base, "tokenizer.json")
        for name, part, settings in _CASES:
            alone, ours = (in_new_process(_gigabytes, name, part, n, settings, tokenizer)[0] for n in (1, DEVICES))
            yield Row(f"{', '.join([name, part, *settings])}, GB", ours, alone, "one device", alone / ours)
