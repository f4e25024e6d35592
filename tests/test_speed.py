"""What speed rests on, by counts and not by the clock."""

import gc
import importlib.metadata
import re
import subprocess
import sys

import jax
import numpy as np
import psutil
import pytest
from packaging.requirements import Requirement

from vst_jax import Storyteller
from vst_jax.backbones import weight_cache
from vst_jax.parallel.devices import one_device
from vst_jax.pipeline import Pipeline
from vst_jax.training import smoke


@pytest.fixture(scope="module")
def teller(model):
    return Storyteller.load(model)


def albums(random, count):
    return [
        [smoke.photo(thing, random) for thing in random.choice(smoke.THINGS, random.integers(1, 9))]
        for _ in range(count)
    ]


@pytest.mark.slow
def test_new_lengths_photo_counts_and_batch_sizes_compile_only_a_few_programs(teller, caplog, monkeypatch):
    monkeypatch.setattr("jax.default_backend", lambda: "cpu")  # For its batch sizes, also on an accelerator.
    random = np.random.default_rng(0)
    caplog.set_level("DEBUG", "jax._src.interpreters.pxla")
    for count in (1, 1, 1, 1, 2, 3, 5, 7, 8, 9, 13, 20, 31, 33, 40):
        teller.tell_many(albums(random, count))
    programs = re.findall(r"Compiling (?:jit\()?([\w<>]+)", caplog.text)
    # Two batch sizes for the photos and for the selector; three for the writer, at up to three source lengths.
    assert programs.count("_forward") == 2
    assert programs.count("predict_windows") == 2
    assert "<lambda>" not in programs
    assert 3 <= programs.count("generate_from_seeds") <= 9


def test_another_temperature_or_top_p_compiles_nothing(model, album, caplog):
    pipeline = Pipeline.load(model)
    teller = Storyteller(pipeline)
    usual = teller.tell(album)
    caplog.set_level("DEBUG", "jax._src.interpreters.pxla")
    pipeline.recipe.decoding.temperature = 5
    pipeline.recipe.decoding.top_p = 0.99
    assert teller.tell(album).text != usual.text
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("rows", range(1, 70, 4))
def test_on_a_cpu_at_most_half_of_a_batch_is_padding(rows, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    sizes, devices = [], one_device()
    doubled = devices.map_rows(lambda _, x: sizes.append(len(x)) or 2 * np.array(x), (), np.arange(rows), (1, 8, 32))
    assert doubled.tolist() == list(range(0, 2 * rows, 2))
    assert set(sizes) <= {1, 8, 32}
    assert sum(sizes) - rows <= sizes[-1] / 2


@pytest.mark.slow
def test_memory_stays_flat_over_a_thousand_stories(teller):
    batch, sizes = albums(np.random.default_rng(1), 100), []
    for seed in range(12):
        teller.tell_many(batch, seed=seed)
        gc.collect()
        sizes.append((len(jax.live_arrays()), len(gc.get_objects()), psutil.Process().memory_info().rss))
    arrays, objects, memory = np.subtract(sizes[-1], sizes[1])
    assert (arrays, objects < 1000, memory < 50e6) == (0, True, True), sizes


def test_ready_weights_are_made_once_for_each_input_and_again_if_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("VST_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(weight_cache, "_SMALL", 0)
    (tmp_path / "model.safetensors").write_text("weights")
    made = []

    def weights(value):
        def make():
            made.append(value)
            return {"layer": {"kernel": jax.numpy.full((2, 3), value, "bfloat16")}}

        return weight_cache.cached(tmp_path, np.array([value]), make)["layer"]["kernel"]

    assert [(weights(value).dtype, weights(value)[1, 2]) for value in (1, 2, 1)] == [("bfloat16", v) for v in (1, 2, 1)]
    for damage in (b"", b"\1\2"):
        for path in tmp_path.rglob("*.npy"):
            path.write_bytes(path.read_bytes()[:-2] + damage)
        assert weights(1)[1, 2] == 1
    (tmp_path / "cache/weights/mine").mkdir()
    (tmp_path / "model.safetensors").write_text("other weights")
    list(map(weights, range(1, 9)))
    assert (made, len(list((tmp_path / "cache/weights").iterdir()))) == ([1, 2, 1, 1, *range(1, 9)], 7)
    assert (tmp_path / "cache/weights/mine").exists()


@pytest.mark.slow
def test_the_gpu_benchmarks_import_only_what_their_documented_packages_bring():
    def canonical(name):
        return name.lower().replace("_", "-")

    pending = ["flax", "jax", "jaxtyping", "numba", "optax", "platformdirs", "pydantic"]  # See docs/performance.md.
    pending += ["tokenizers", "safetensors", "tqdm", "filelock"]  # These come with transformers.
    allowed = set()
    while pending:
        name = canonical(pending.pop())
        if name not in allowed:
            allowed.add(name)
            needs = map(Requirement, importlib.metadata.requires(name) or [])
            pending += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    owners = importlib.metadata.packages_distributions()
    absent = [module for module, names in owners.items() if not {*map(canonical, names)} & {*allowed, "vst-jax"}]
    code = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))
import benchmarks.cliques, benchmarks.decode, benchmarks.select, benchmarks.train
benchmarks.cliques._trained_maps()"""
    assert "sklearn" in absent
    subprocess.run([sys.executable, "-c", code], check=True)
