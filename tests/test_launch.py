"""Each launcher against stand-ins for gcloud, Slurm and ssh, which run the commands here."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FLAGS = ["train", "--workdir", "my runs/it's $HOME; `true` & \\n", "--config.data.caption_splits=('a', \"b\")", ""]
STAND_INS = {
    "gcloud": """for worker in 0 1; do
        cd "$VMS/$worker"
        case "$1 $2 $3 $4" in
          "compute tpus tpu-vm scp") test "$6 $7 $8" = "tpu: --zone=zone --worker=all" && cp "$5" . ;;
          "compute tpus tpu-vm ssh") test "$5 $6 $7" = "tpu --zone=zone --worker=all" && sh -c "${8#--command=}" ;;
          *) false ;;
        esac || exit 1
      done""",
    "sbatch": """test "$2 $6" = "--ntasks-per-node=1 --nodes=2" || exit 1
      export SLURM_JOB_NODELIST='gpu[1-2]' SLURM_JOB_ID=31007 SLURM_JOB_NUM_NODES=2 SLURM_CPUS_PER_TASK=3
      sh -c "${7#--wrap=}" """,
    "scontrol": """test "$*" = "show hostnames gpu[1-2]" && printf 'gpu1\\ngpu2\\n'""",
    "srun": """test "$2" = --cpus-per-task=3 && shift 2 && SLURM_PROCID=0 "$@" && SLURM_PROCID=1 "$@" """,
    "ssh": """cd "$VMS/${2#*gpu}" && sh -c "$3" """,
}
VST = f"""#!{sys.executable}
import json, os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.2), os.write(1, b"saved\\n"), sys.exit(143)))
os.write(1, (json.dumps(sys.argv[1:]) + "\\n").encode())
time.sleep(60 * ("wait" in sys.argv))
sys.exit(7 * ("fail" in sys.argv and "--process_id=1" in sys.argv))
"""


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def launch(tmp_path):
    for name, text in STAND_INS.items():
        program(tmp_path / "bin" / name, f"#!/bin/sh\n{text}\n")
    program(tmp_path / "bin/vst", VST)
    for worker in "01":
        program(tmp_path / worker / ".vst_jax/uv/bin/uv", "#!/bin/sh\n")
        program(tmp_path / worker / ".vst_jax/venv/bin/vst", VST)
    environment = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "VMS": str(tmp_path), "PORT": "99"}

    def start(script, *argv):
        if script == "tpu_vm" and not (ROOT / ".git").exists():
            pytest.skip("this launcher sends the last commit")
        command = [ROOT / f"launch/{script}.sh", *argv]
        return subprocess.Popen(command, env=environment, text=True, stdout=subprocess.PIPE)

    return start


LAUNCHES = [
    ("local", ["2"], "127.0.0.1:99"),
    ("hosts", ["me@gpu0,gpu1"], "gpu0:8476"),
    ("slurm", ["--nodes=2", "--"], "gpu1:21007"),
    ("tpu_vm", ["tpu", "zone"], None),
]


@pytest.mark.parametrize(("script", "where", "coordinator"), LAUNCHES)
def test_flags_reach_every_process_intact(launch, script, where, coordinator):
    process = launch(script, *where, *FLAGS)
    commands = sorted(map(json.loads, process.communicate()[0].splitlines()))
    added = [[f"--coordinator={coordinator}", "--processes=2", f"--process_id={index}"] for index in range(2)]
    assert (process.returncode, commands) == (
        0,
        [FLAGS + (own if coordinator else ["--detect_cluster"]) for own in added],
    )


@pytest.mark.parametrize(("script", "where", "coordinator"), LAUNCHES)
def test_a_dry_run_prints_commands_and_runs_none(launch, tmp_path, script, where, coordinator):
    printed = launch(script, "--dry-run", *where, *FLAGS).communicate()[0]
    assert printed.split()[0] in ("'env'", "'ssh'", "'sbatch'", "'gcloud'")
    assert '["train"' not in printed
    assert launch(script).wait() == 2


@pytest.mark.parametrize(("script", "where"), [launch[:2] for launch in LAUNCHES[:2]])
def test_a_failure_is_passed_back_and_sigterm_is_passed_on(launch, script, where):
    assert launch(script, *where, "fail").wait() == 7
    process = launch(script, *where, "wait")
    assert all(process.stdout.readline() for _ in range(2))
    process.send_signal(signal.SIGTERM)
    assert (process.communicate(timeout=20)[0], process.returncode) == ("saved\nsaved\n", 143)
