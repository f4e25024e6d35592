"""What commit 20be312 stored, in format version 1, opens and resumes.

`data/released/stored.tar.xz` was written by that commit in a folder called /stored. It holds that commit's recipes,
tiny base models, prepared data, and five workdirs that between them have every kind of network. Each has its finished
model, and checkpoints at step 6 alone. `expected.json` holds what commit e9e2f03, the last with one config class for
all kinds, made of them.
"""

import json
import tarfile

import pytest

from tests.conftest import DATA
from tests.processes import metrics
from vst_jax import Storyteller, recipes
from vst_jax.config import Recipe
from vst_jax.config.settings import differences, parse
from vst_jax.data.dataset import Prepared
from vst_jax.formats.migrations import split_by_kind
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.generation import generate
from vst_jax.pipeline import Pipeline
from vst_jax.training.train import train
from vst_jax.training.workdir import RunRecord

EXPECTED = json.loads((DATA / "released/expected.json").read_text())
RUNS = [name if name == "default" else pytest.param(name, marks=pytest.mark.slow) for name in EXPECTED]


@pytest.fixture
def stored(tmp_path):
    """The files as their user has them. Version 1 names its base models by where they lie."""
    with tarfile.open(DATA / "released/stored.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for path in tmp_path.rglob("*.json"):
        path.write_text(path.read_text("utf-8").replace("/stored/", f"{tmp_path}/"), "utf-8")
    return tmp_path


def test_every_released_recipe_learns_what_the_recipe_of_its_name_learns_now(stored):
    released = json.loads((stored / "recipes.json").read_text())
    assert len(released) == 34
    for name, values in released.items():
        migrated = parse(Recipe, split_by_kind(values), name)
        assert not differences(migrated, recipes.load(name))


@pytest.mark.parametrize("run", RUNS)
def test_a_released_model_tells_the_same_stories(stored, run):
    pipeline = Pipeline.load(stored / run / "model")
    story = Storyteller(pipeline).tell(sorted((stored / "photos").iterdir()))
    assert story.concepts == EXPECTED[run]["concepts"]
    assert story.sentences == EXPECTED[run]["sentences"]
    records = generate(pipeline, Prepared.open(stored / "data"), "test")
    assert [record["text"] for record in records] == EXPECTED[run]["generated"]


@pytest.mark.slow
@pytest.mark.parametrize("run", EXPECTED)
def test_a_released_run_resumes_with_the_same_losses_and_replaces_its_model(stored, run):
    recipe = RunRecord.read(stored / run).recipe
    model = train(recipe, stored / "data", stored / run)
    losses = [row["loss"] for row in metrics(stored / run) if row["step"] > 6]
    assert losses == pytest.approx(EXPECTED[run]["resumed_losses"], rel=1e-3)
    assert json.loads((model / "model.json").read_text())["format_version"] == 3
    assert not differences(ModelFolder.load(model).recipe, recipe)


@pytest.mark.slow
@pytest.mark.parametrize("run", EXPECTED)
def test_a_new_run_of_a_released_recipe_on_released_data_has_the_same_losses(stored, run):
    train(RunRecord.read(stored / run).recipe, stored / "data", stored / "new")
    assert [row["loss"] for row in metrics(stored / "new")] == pytest.approx(EXPECTED[run]["losses"], rel=1e-3)
