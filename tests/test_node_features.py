import dataclasses
import shutil

import pytest

from vst_jax.config import Schedule
from vst_jax.data import dataset
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.pipeline import Pipeline, Task
from vst_jax.storage.files import read_json, write_json
from vst_jax.training import train as training
from vst_jax.types.options import Options

WITH_COSINES = 8
WITHOUT_COSINES = 5


@pytest.fixture
def foreign_data(data, tmp_path):
    """Data whose features are as wide as SigLIP's, and from another model."""
    folder = shutil.copytree(data, tmp_path / "data")
    path = folder / dataset.FOLDER / dataset.MANIFEST
    manifest = read_json(path)
    manifest["fingerprints"]["backbone"] = "another model"
    write_json(path, manifest)
    return folder


@pytest.fixture
def brief(recipe):
    recipe.selector.schedule = Schedule(epochs=0.1)
    recipe.writer.schedule = Schedule(epochs=0)
    recipe.writer.projection_schedule = Schedule(epochs=0)
    return dataclasses.replace(recipe, generated_corpus=False, sample_stories=0)


def count_node_features(model):
    return len(ModelFolder.load(model).parts["selector"].arrays["GraphEncoder_0"]["hints"]["kernel"])


@pytest.mark.slow
def test_only_siglips_own_features_give_nodes_cosines(model, brief, prepared, foreign_data, tmp_path):
    assert count_node_features(model) == WITH_COSINES
    for _first_and_resumed in range(2):
        foreign = training.train(brief, foreign_data, tmp_path / "run")
        assert count_node_features(foreign) == WITHOUT_COSINES
    [plan] = Pipeline.load(foreign).select([Task(prepared.split("val")[0].window, Options())])
    assert any(plan.concepts)


@pytest.mark.slow
def test_a_run_that_began_with_cosines_on_other_features_keeps_them(brief, foreign_data, tmp_path, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(training, "with_node_cosines_settled", lambda recipe, *_: recipe)
        training.train(brief, foreign_data, tmp_path / "old")
    manifest = read_json(tmp_path / "old/run.json")
    del manifest["recipe"]["selector"]["nodes"]
    write_json(tmp_path / "old/run.json", manifest)
    resumed = training.train(brief, foreign_data, tmp_path / "old")
    assert count_node_features(resumed) == WITH_COSINES

    brief.selector.start_from = str(resumed / "selector.safetensors")
    assert count_node_features(training.train(brief, foreign_data, tmp_path / "tuned")) == WITH_COSINES
