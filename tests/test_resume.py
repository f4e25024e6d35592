"""Nothing is lost to a kill, a SIGTERM, a lost host or a full disk."""

import json
import os
import shutil
import signal
import types

import pytest

from tests.processes import SHORT, Processes, assert_same_run, contents, metrics
from vst_jax.cli.main import run

# Runs the command once for each moment, and kills it as it is about to touch a file. Forking spares the imports.
KILLED = """
import json, os, re, signal, sys
import vst_jax.training.train
from vst_jax.cli.main import run

def kill_at(pattern):
    def hook(event, arguments):
        if event in ("open", "os.rename", "os.remove", "os.rmdir") and re.search(pattern, f"{event} {arguments[:2]}"):
            os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(hook)

for moment in json.loads(sys.argv[1]):
    if not (child := os.fork()):
        kill_at(moment)
        os._exit(run(sys.argv[2:]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, moment
"""
MOMENTS = [
    r"os.rename.*selector/8'",  # A checkpoint is written, and not yet in its place.
    r"os.remove \('_METADATA', \d",  # An old one is half deleted.
    r"open.*tensorboard/writer",  # Between the stages.
    r"os.rename.*writer/\.5\..*orbax-checkpoint-tmp",  # In the middle of a save.
    r"open.*model/.*draft/writer.safetensors",
    r"os.rename.*draft/model.json",  # All of the model is in its place but its manifest.
]
# The last process gets a SIGTERM at the given step of its life.
TERMINATED = """
import itertools, os, signal, sys, time
import jax
from vst_jax.cli.main import run

def hook(tree, steps=itertools.count(1), wait=jax.block_until_ready):
    if isinstance(tree, list) and next(steps) == int(sys.argv[1]) and jax.process_index() == jax.process_count() - 1:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(1)
    return wait(tree)

jax.block_until_ready = hook
sys.exit(run(sys.argv[2:]))
"""
LIMITED = """
import resource, sys
from vst_jax.cli.main import run
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
sys.exit(run(sys.argv[1:]))
"""
NOISY = ["--config.writer.dropout=0.1", "--config.selector.dropout=0.1", "--config.writer.lora_rank=2"]


@pytest.fixture
def command(data, tmp_path):
    return ["train", *SHORT, f"--data={data}", f"--workdir={tmp_path / 'run'}"]


def steps(workdir, stage):
    return sorted(int(path.name) for path in (workdir / "checkpoints" / stage).glob("[0-9]*"))


@pytest.mark.slow
def test_after_kills_at_any_moment_the_model_has_the_same_bits(command, tmp_path):
    # Bits agree only on one kind of device, so the killed run takes that of this process.
    same = {"JAX_PLATFORMS": os.environ.get("JAX_PLATFORMS", ""), "JAX_DEFAULT_MATMUL_PRECISION": "highest"}
    killed = Processes([json.dumps(MOMENTS), *command, *NOISY], script=KILLED, **same)
    assert run([*command, *NOISY, f"--workdir={tmp_path / 'whole'}"]) == 0
    killed.succeed()
    with (tmp_path / "run/metrics.jsonl").open("a") as file:
        file.write('{"stage": "wri')
    assert run([*command, *NOISY]) == 0
    assert contents(tmp_path / "run/model") == contents(tmp_path / "whole/model")
    assert metrics(tmp_path / "run") == metrics(tmp_path / "whole")
    assert [row["step"] for row in metrics(tmp_path / "run")] == [*range(1, 11)] * 2
    assert not list(tmp_path.rglob("*draft"))


@pytest.mark.slow
def test_sigterm_saves_and_the_run_goes_on_with_other_hosts_and_devices(command, short_run, tmp_path):
    workdir, rare = tmp_path / "run", "--config.checkpoint_every=1000"
    for stage, step, processes, flags in [("selector", 3, 1, []), ("writer", 9, 2, ["--config.shard_state"])]:
        results = Processes([step, *command, rare, *flags], processes, script=TERMINATED).finish()
        last = metrics(workdir)[-1]
        for status, errors in results:
            assert (status, f"saved at {stage} step {last['step']};" in errors) == (143, True), errors
        assert steps(workdir, stage)[-1] == last["step"] < 5
    assert run([*command, "--config.parallel=pmap"]) == 0
    assert_same_run(workdir, short_run)


@pytest.mark.parametrize(("lost", "how"), [(1, signal.SIGKILL), (0, signal.SIGSTOP)], ids=["dead", "silent"])
@pytest.mark.slow
def test_a_lost_peer_ends_the_other_with_a_message(command, tmp_path, lost, how):
    running = Processes([*command, "--config.selector.schedule.epochs=9999", "--peer_timeout=10"], 2)
    running.wait_for(lambda: metrics(tmp_path / "run"))
    running.each[lost].send_signal(how)
    try:
        assert running.each[1 - lost].wait(90) != 0
    finally:
        errors = running.finish(0)[1 - lost][1]
    assert "lost contact with another host" in errors or "another task died" in errors


@pytest.mark.slow
def test_a_mistake_is_one_line_on_every_host_and_leaves_the_workdir_free(command, tmp_path):
    for status, errors in Processes([*command, "--config.writer.schedule.batch_size=6"], 2, 2).finish():
        assert (status, errors.splitlines()[-1].startswith("vst: the writer stage's batch_size, 6,")) == (2, True), (
            errors
        )
    assert not (tmp_path / "run/run.json").exists()


@pytest.mark.slow
def test_a_full_disk_is_named_and_damages_nothing(command, short_run, tmp_path, monkeypatch, capsys):
    workdir = shutil.copytree(short_run, tmp_path / "run", ignore=shutil.ignore_patterns("model"))
    shutil.rmtree(workdir / "checkpoints/writer")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=1000))
        assert run(command) == 2
    assert "writer/4: cannot be written (No space left on device)" in capsys.readouterr().err.splitlines()[-1]
    assert Processes(command, script=LIMITED).finish()[0][0] in (1, 2)  # A limit that is met only in mid-save.
    assert not steps(workdir, "writer")
    assert run(command) == 0
    assert contents(workdir / "model") == contents(short_run / "model")
