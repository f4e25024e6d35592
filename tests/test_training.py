import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vst_jax import Storyteller, UserError, recipes
from vst_jax.config import Recipe, Schedule, from_dict
from vst_jax.data.batches import epoch_order
from vst_jax.model_folder import ModelFolder
from vst_jax.models import pretrained
from vst_jax.training.train import train
from vst_jax.training.workdir import Workdir, open_workdir
from vst_jax.writers._noise import ConceptNoise


def metrics(workdir):
    rows = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return [{name: value for name, value in row.items() if name != "stories_per_second"} for row in rows]


def validation_losses(workdir, stage):
    return [row["val_loss"] for row in metrics(workdir) if row["stage"] == stage and "val_loss" in row]


@pytest.fixture
def short(recipe):
    recipe.selector.schedule = recipe.writer.schedule = Schedule(2.0, 48, 1e-2)
    recipe.writer.lora_rank, recipe.writer.dropout, recipe.log_every, recipe.checkpoint_every = 2, 0.1, 1, 5
    return recipe


def test_the_smoke_recipe_learns_in_every_stage(model):
    rows = metrics(model.parent)
    assert list(dict.fromkeys(row["stage"] for row in rows)) == ["selector", "projection", "writer"]
    for stage in ("selector", "writer"):
        losses = validation_losses(model.parent, stage)
        assert losses[-1] < losses[0] / 5


@pytest.mark.parametrize("stop", [("selector", 8), ("writer", 12)])
def test_an_interrupted_run_resumes_to_the_same_bits(short, data, tmp_path, monkeypatch, stop):
    whole, log = train(short, data, tmp_path / "whole"), Workdir.log

    def interrupting(self, stage, step, **values):
        log(self, stage, step, **values)
        if (stage, step) == stop:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Workdir, "log", interrupting)
        train(short, data, tmp_path / "cut")
    resumed = train(short, data, tmp_path / "cut")
    assert {f.name: f.read_bytes() for f in resumed.iterdir()} == {f.name: f.read_bytes() for f in whole.iterdir()}
    assert metrics(resumed.parent) == metrics(whole.parent)


def test_the_first_stage_moves_the_projection_alone(recipe, data, tmp_path):
    recipe.selector.kind, recipe.writer.schedule.epochs = "none", 0.0
    saved = ModelFolder.load(train(recipe, data, tmp_path)).parts["writer"].arrays
    base = pretrained.bart(recipe.writer.base).params()
    np.testing.assert_array_equal(saved["bart"]["decoder_0"]["qkv"]["kernel"], base["decoder_0"]["qkv"]["kernel"])
    assert saved["adapter"]["projection"]["bias"].all()


@pytest.mark.parametrize("name", ["mcsm_bart", "c_attn_rnn"])
def test_the_papers_own_settings_train_and_tell(recipe, data, album, tmp_path, name):
    paper = recipes.load(name)
    paper.data, paper.writer.base, paper.selector.width, paper.writer.width = recipe.data, recipe.writer.base, 8, 8
    for schedule in (paper.selector.schedule, paper.writer.projection_schedule, paper.writer.schedule):
        schedule.epochs = 2.0
    story = Storyteller.load(train(paper, data, tmp_path)).tell(album)
    assert len(story.sentences) == 5
    for stage in ("selector", "writer"):
        first, last = validation_losses(tmp_path, stage)
        assert last < first


def test_a_workdir_is_kept_from_other_recipes_other_runs_and_strangers(short, model, data, tmp_path):
    with pytest.raises(UserError, match=r"another recipe .*config\.writer\.lora_rank was 0 and is now 2"):
        train(short, data, model.parent)
    with open_workdir(tmp_path), pytest.raises(UserError, match="another run is using"):
        train(short, data, tmp_path)
    (tmp_path / "model").mkdir()
    with pytest.raises(UserError, match="model: is not from a run"):
        train(short, data, tmp_path)


def test_a_loss_that_is_not_finite_stops_the_run(short, data, tmp_path):
    short.selector.schedule = Schedule(2.0, 16, 1e30)
    with pytest.raises(UserError, match="selector loss is not finite"):
        train(short, data, tmp_path)
    assert not (tmp_path / "model").exists()


@given(count=st.integers(1, 300), size=st.integers(1, 40), epoch=st.integers(0, 5))
def test_an_epoch_holds_every_example_in_full_batches(count, size, epoch):
    order = epoch_order(np.arange(count) % 7, size, 0, epoch)
    assert order.shape == (-(-count // size), size)
    assert set(order.ravel()) == set(range(count))


def test_concept_noise_has_the_papers_rates_and_replaces_by_near_words(prepared):
    lexicon = prepared.lexicon
    words = ConceptNoise(lexicon, Recipe().writer)(np.full(20_000, 4), np.random.default_rng(0))
    assert len(words) / 20_000 == pytest.approx(0.7, abs=0.01)
    assert (words != 4).sum() / 20_000 == pytest.approx(0.2, abs=0.01)
    assert set(words) == set(np.argsort(-lexicon.embeddings @ lexicon.embeddings[4])[:11])


@pytest.mark.parametrize("name", recipes.names())
def test_every_recipe_is_valid_and_survives_json(name):
    for size in [""] if name in ("default", "smoke") else [":paper", ":slice"]:
        recipe = recipes.load(name + size)
        recipe.check()
        assert from_dict(Recipe, json.loads(json.dumps(dataclasses.asdict(recipe)))) == recipe
