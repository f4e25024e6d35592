import os
from pathlib import Path

import filelock
import jax
import pytest
from hypothesis import settings

from tests.chat import write_chat
from tests.processes import SHORT
from vst_jax import recipes
from vst_jax.cli.main import run
from vst_jax.data.dataset import Prepared
from vst_jax.training import smoke
from vst_jax.training.train import train

SHARED = Path(__file__).parents[2] / "shared" / "data"
DATA = Path(__file__).with_name("data")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
jax.config.update("jax_default_matmul_precision", "highest")  # A GPU would round float32 products.
# A GPU would also add in any order; and timing its kernels would take longer than the tests.
_FLAGS = "--xla_gpu_deterministic_ops=true --xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"
os.environ.setdefault("XLA_FLAGS", _FLAGS)
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The workers of a test run share one GPU.


def pytest_configure(config):
    if config.getoption("markexpr") != "parity":
        os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Orders the files so that one worker trains the smoke model while the other runs tests that do not need it."""
    waiting = list(dict.fromkeys(item.path for item in items if "model" in item.fixturenames))
    items.sort(key=lambda item: (item.path not in waiting[:1], item.path in waiting))


@pytest.fixture(scope="session", autouse=True)
def common(tmp_path_factory):
    """A folder for what the workers of a test run share."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["VST_JAX_CACHE"] = str(folder / "cache")
    return folder


def once(folder, make):
    """One worker makes the folder, and the others wait for it."""
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            make(folder)
    return folder


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data, which is not part of the project")
    return SHARED


@pytest.fixture(scope="session")
def data(common):
    """The smoke recipe's generated corpus, prepared."""
    return once(common / "data", lambda folder: smoke.prepare(recipes.load("smoke"), folder))


@pytest.fixture(scope="session")
def prepared(data):
    return Prepared.open(data)


@pytest.fixture
def recipe(data):
    return smoke.prepare(recipes.load("smoke"), data)


@pytest.fixture(scope="session")
def model(data, common):
    """The smoke recipe's trained model folder."""
    return once(common / "smoke", lambda folder: train(recipes.load("smoke"), data, folder)) / "model"


@pytest.fixture(scope="session")
def short_run(data, common):
    """The workdir of a few steps on one device."""

    def train_briefly(folder):
        assert run(["train", *SHORT, f"--data={data}", f"--workdir={folder}"]) == 0

    return once(common / "short", train_briefly)


@pytest.fixture(scope="session")
def chat(common):
    return once(common / "chat", write_chat)


@pytest.fixture(scope="session")
def album(data):
    return sorted((data / "generated/vist/images/test").glob("test0-*.png"))
