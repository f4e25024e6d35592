import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from vst_jax import recipes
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


def pytest_configure(config):
    if config.getoption("markexpr") != "parity":
        os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["VST_JAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data, which is not part of the project")
    return SHARED


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """The smoke recipe's generated corpus, prepared."""
    folder = tmp_path_factory.mktemp("data")
    smoke.prepare(recipes.load("smoke"), folder)
    return folder


@pytest.fixture(scope="session")
def prepared(data):
    return Prepared.open(data)


@pytest.fixture
def recipe(data):
    return smoke.prepare(recipes.load("smoke"), data)


@pytest.fixture(scope="session")
def model(data, tmp_path_factory):
    """The smoke recipe's trained model folder."""
    return train(recipes.load("smoke"), data, tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="session")
def album(data):
    return sorted((data / "generated/vist/images/test").glob("test0-*.png"))
