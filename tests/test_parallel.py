"""One recipe on one device, on four, and on two processes with two each; under jit and under pmap."""

import json
import threading

import jax
import numpy as np
import pytest

from tests.processes import SHORT, Processes, assert_same_run
from vst_jax import UserError
from vst_jax.data.dataset import Prepared
from vst_jax.generation import generate
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import one_device
from vst_jax.pipeline import Pipeline, Task
from vst_jax.types.options import Options

# Runs several commands in one cluster, which spares each a start of its own.
COMMANDS = """
import json, sys
from absl import flags
from vst_jax.cli.main import run
from vst_jax.cli.parsing import parse
from vst_jax.cli.shared_flags import ClusterFlags
values = flags.FlagValues()
cluster = ClusterFlags(values)
parse(values, sys.argv[2:], "")
with cluster.joined(trains=True):
    sys.exit(any(map(run, json.loads(sys.argv[1]))))
"""
SAVING_MEMORY = ["--config.remat", *(f"--config.{part}.schedule.microbatches=2" for part in ("selector", "writer"))]


@pytest.fixture(scope="module")
def greedy_stories(model, prepared):
    return generate(Pipeline.load(model, method="greedy"), prepared, "train")


@pytest.fixture(scope="module", params=[(1, 4), (2, 2)], ids=["4 devices", "2 processes of 2"])
def outputs(request, data, model, tmp_path_factory):
    root, commands, (processes, devices) = tmp_path_factory.mktemp("layout"), [], request.param
    extras = {"jit": ["--config.shard_state"] * (processes > 1), "pmap": SAVING_MEMORY * (processes == 1)}
    bases = [f"--config.data.{role}={data}/generated/siglip" for role in ("backbone", "siglip")]
    for mode in ("jit", "pmap"):
        how, own = f"--config.parallel={mode}", root / mode
        commands += [
            ["train", *SHORT, how, *extras[mode], f"--data={data}", f"--workdir={own}"],
            [
                "generate",
                how,
                f"--model={model}",
                f"--data={data}",
                "--split=train",
                f"--out={own}.jsonl",
                "--decoding.method=greedy",
            ],
        ]
    # A cache of embeddings would spare the second mode its work, so each layout prepares under one.
    commands += [
        [
            "prepare",
            "--config=smoke",
            "--config.generated_corpus=false",
            *bases,
            f"--config.parallel={('jit', 'pmap')[processes - 1]}",
            f"--data={root}",
            f"--vist={data}/generated/vist",
        ]
    ]
    Processes([json.dumps(commands)], processes, devices, COMMANDS, VST_JAX_CACHE=str(root / "cache")).succeed()
    return root


@pytest.mark.parametrize("mode", ["jit", "pmap"])
@pytest.mark.slow
def test_losses_and_parameters_are_those_of_one_device(outputs, short_run, mode):
    assert_same_run(outputs / mode, short_run)


@pytest.mark.parametrize("mode", ["jit", "pmap"])
@pytest.mark.slow
def test_greedy_stories_are_the_same_and_in_the_same_order(outputs, greedy_stories, mode):
    assert list(map(json.loads, (outputs / f"{mode}.jsonl").read_text().splitlines())) == greedy_stories
    assert [story["story_id"] for story in greedy_stories] == [f"train{number}" for number in range(384)]


@pytest.mark.slow
def test_prepared_data_is_the_same(outputs, prepared):
    for example, expected in zip(Prepared.open(outputs).split("train"), prepared.split("train"), strict=True):
        np.testing.assert_allclose(example.window.features, expected.window.features, atol=1e-4)
        assert example.photo_ids == expected.photo_ids


def test_cliques_are_searched_while_stories_are_written(model, prepared, monkeypatch):
    monkeypatch.setattr("vst_jax.pipeline._CPU_BATCH", 5)
    monkeypatch.setattr("vst_jax.pipeline._ACCELERATOR_BATCH", 5)
    pipeline = Pipeline.load(model)
    select = pipeline.select
    write = pipeline.writer.write
    planned_sizes = []
    written_sizes = []
    second_is_planned = threading.Event()

    def select_and_signal(tasks):
        plans = select(tasks)
        planned_sizes.append(len(plans))
        if len(planned_sizes) == 2:
            second_is_planned.set()
        return plans

    def wait_and_write(weights, requests, **options):
        assert second_is_planned.wait(60)
        written_sizes.append(len(requests))
        return write(weights, requests, **options)

    pipeline.select = select_and_signal
    pipeline.writer.write = wait_and_write
    tasks = [Task(example.window, Options()) for example in prepared.split("test")]
    assert len(list(pipeline.run(tasks))) == 8
    assert planned_sizes == written_sizes == [5, 3]


@pytest.mark.parametrize("rows", [1, 2, 8, 11, 17])
def test_any_number_of_rows_takes_a_fixed_shape(rows):
    devices, shapes = one_device(), set()
    compiled = devices.compile_rows(lambda scale, x: (shapes.add(len(x)), scale * x)[1])
    np.testing.assert_array_equal(devices.map_rows(compiled, 2, np.arange(rows), (1, 8)), 2 * np.arange(rows))
    assert shapes <= {1, 8}


def test_only_a_pod_is_detected_and_a_loopback_coordinator_listens_there_alone():
    assert hosts.Cluster().settings() is None
    assert hosts.Cluster(detect_cluster=True).settings() == {"heartbeat_timeout_seconds": 100}
    settings = hosts.Cluster("localhost:99", 2, 0).settings()
    assert (settings["cluster_detection_method"], settings["coordinator_bind_address"]) == (
        "deactivate",
        "localhost:99",
    )
    for cluster in (
        hosts.Cluster("localhost:99"),
        hosts.Cluster("localhost", 2, 0),
        hosts.Cluster("localhost:9", 2, 2),
    ):
        with pytest.raises(UserError, match=r"--coordinator|--process_id"):
            cluster.settings()
    assert not jax.distributed.is_initialized()
