import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FLAGS = ["train", "--workdir", "my runs/it's $HOME; `true`", "--config.data.caption_splits=('train', \"val\")", ""]

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="the launcher sends the last commit")


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def launch(tmp_path):
    """Runs the launcher against a folder that stands in for the VM."""
    program(
        tmp_path / "bin/gcloud",
        f"""#!/bin/sh
        cd '{tmp_path}/vm'
        case "$1 $2 $3 $4" in
          "compute tpus tpu-vm scp") test "$6 $7" = "tpu: --zone=zone" && cp "$5" . ;;
          "compute tpus tpu-vm ssh") test "$5 $6" = "tpu --zone=zone" && sh -c "${{7#--command=}}" ;;
          *) exit 1 ;;
        esac""",
    )
    program(tmp_path / "vm/.vst_jax/uv/bin/uv", "#!/bin/sh\n")
    program(tmp_path / "vm/.vst_jax/venv/bin/vst", f"#!{sys.executable}\nimport json, sys; print(json.dumps(sys.argv))")
    environment = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    return lambda *argv: subprocess.check_output([ROOT / "launch/tpu_vm.sh", *argv], env=environment, text=True)


def test_flags_reach_the_vm_intact(launch, tmp_path):
    assert json.loads(launch("tpu", "zone", *FLAGS))[1:] == FLAGS
    assert (tmp_path / "vm/.vst_jax/source/pyproject.toml").is_file()


def test_a_dry_run_only_prints(launch, tmp_path):
    assert launch("--dry-run", "tpu", "zone", *FLAGS).count("'gcloud' 'compute'") == 2
    assert not (tmp_path / "vm/.vst_jax/source").exists()
