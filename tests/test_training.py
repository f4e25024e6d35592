import dataclasses
import functools
import json
import math
import shutil
import signal
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboardX.proto.event_pb2 import Event

from tests.processes import SHORT, Processes, contents, metrics
from vst_jax import Storyteller, UserError, recipes
from vst_jax.backbones import pretrained
from vst_jax.cli.main import run
from vst_jax.components import Environment
from vst_jax.config import Recipe, Schedule
from vst_jax.config.settings import parse
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.parallel.devices import one_device
from vst_jax.training.batch_order import epoch_order
from vst_jax.training.feed import Feed
from vst_jax.training.loop import StageTrainer
from vst_jax.training.refrains import with_refrains_allowed
from vst_jax.training.state import FixedState, TrainState
from vst_jax.training.steps import training_step
from vst_jax.training.train import train
from vst_jax.training.workdir import open_workdir
from vst_jax.writers.bart.config import BartWriterConfig
from vst_jax.writers.base import make_writer
from vst_jax.writers.training_plans import TrainingPlans

# Records three steps, as the loop does before a checkpoint, and is killed.
KILLED_AFTER_FLUSH = """
import os, pathlib, signal, sys
from vst_jax.training.metric_writer import open_metric_writer

with open_metric_writer(pathlib.Path(sys.argv[1]), "writer", 0) as metric_writer:
    for step in (1, 2, 3):
        metric_writer.write(step, {"loss": 1.0})
    metric_writer.flush()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def validation_losses(workdir, stage):
    return [row["val_loss"] for row in metrics(workdir) if row["stage"] == stage and "val_loss" in row]


def tensorboard_values(workdir, stage):
    """The values in a stage's only event file, by step and tag."""
    (path,) = (workdir / "tensorboard" / stage).iterdir()
    data = path.read_bytes()
    events = []
    while data:  # A length, a checksum, the record and another checksum.
        size = int.from_bytes(data[:8], "little")
        events.append(Event.FromString(data[12 : 12 + size]))
        data = data[16 + size :]
    return {(event.step, value.tag): value for event in events for value in event.summary.value}


@pytest.fixture
def short(recipe):
    recipe.selector.schedule = Schedule(2.0, 48, 1e-2)
    recipe.writer.schedule = Schedule(2.0, 48, 1e-2)
    recipe.writer.lora_rank = 2
    recipe.writer.dropout = 0.1
    recipe.log_every = 1
    recipe.checkpoint_every = 5
    recipe.sample_stories = 0
    return recipe


def test_the_smoke_recipe_learns_in_every_stage(model):
    rows = metrics(model.parent)
    assert list(dict.fromkeys(row["stage"] for row in rows)) == ["selector", "projection", "writer"]
    for stage in ("selector", "writer"):
        first = next(row["loss"] for row in rows if row["stage"] == stage)
        assert validation_losses(model.parent, stage)[-1] < first / 5


def test_tensorboard_has_the_curves_and_the_samples(model):
    values = tensorboard_values(model.parent, "writer")
    last = metrics(model.parent)[-1]
    assert values[last["step"], "val_loss"].simple_value == pytest.approx(last["val_loss"])
    assert values[last["step"], "stories_per_second"].simple_value > 0
    assert values[last["step"], "samples/text_summary"].tensor.string_val[0].count(b"<pre>We went to the ") == 4


def test_a_kill_loses_no_flushed_event_and_prints_nothing(tmp_path):
    assert Processes([tmp_path], script=KILLED_AFTER_FLUSH).finish() == [(-signal.SIGKILL, "")]
    assert list(tensorboard_values(tmp_path, "writer")) == [(1, "loss"), (2, "loss"), (3, "loss")]


@pytest.mark.slow
def test_the_best_checkpoint_is_kept_beside_the_last_and_can_be_the_model(short, data, tmp_path, monkeypatch):
    losses = iter([3.0, 1.0, 2.0, 2.5])
    seen = []

    def validate(self, params, fixed):
        seen.append(jax.tree.map(np.array, params))
        return next(losses)

    monkeypatch.setattr(StageTrainer, "_validation_loss", validate)
    short.selector.schedule = Schedule(2.0, 48, 1e-2, validate_every=0.5, keep="best")
    short.writer.schedule.epochs = short.writer.projection_schedule.epochs = 0.0
    saved = ModelFolder.load(train(short, data, tmp_path, profile=True)).parts["selector"].arrays
    np.testing.assert_equal(saved, seen[1])
    assert {path.name for path in (tmp_path / "checkpoints/selector").iterdir()} == {"8", "16"}
    assert list(tmp_path.glob("tensorboard/selector/plugins/profile/*/*.xplane.pb"))


@pytest.mark.slow
def test_a_step_weighs_each_real_token_alike_and_padding_not_at_all(recipe, prepared):
    """Against the gradient of the plain mean, taken story by story."""
    writer = make_writer(Environment(recipe, prepared.lexicon, "float32"))
    batch = Feed(writer, prepared.split("train")).batch(np.array([0, 1, 2, 3, 4, -1]), (), None)
    batch.inputs.target.tokens[0, 5:] = -1
    params = writer.init(jax.random.key(0), batch.inputs)

    @jax.jit
    def story_grads(params, row):
        story = jax.tree.map(lambda x: jnp.asarray(x)[row][None], batch.inputs)
        return jax.grad(lambda params: writer.loss(params, {}, story, {}).totals.sum())(params)

    grads = [story_grads(params, row) for row in range(5)]
    token_count = (batch.inputs.target.tokens[:5] >= 0).sum()
    expected = jax.tree.map(lambda x, *each: np.array(x - sum(each) / token_count), params, *grads)

    devices = one_device()
    tx = optax.sgd(1.0)
    step = training_step(writer, tx, Schedule(microbatches=3, clip_norm=1e9), devices)
    fixed = FixedState(frozen_params={}, constants={}, seed=0)
    state, _ = step(TrainState(params, tx.init(params), step=0), fixed, devices.shard(batch))
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-6), state.params, expected)


@pytest.mark.slow
def test_the_loop_reads_from_the_device_only_when_it_logs(short, data, tmp_path, monkeypatch):
    device_get = mock.Mock(wraps=jax.device_get)
    monkeypatch.setattr(jax, "device_get", device_get)
    short.selector.schedule = Schedule(1.0, 16)
    short.log_every = 12
    short.checkpoint_every = 100
    short.writer.schedule.epochs = short.writer.projection_schedule.epochs = 0.0
    train(short, data, tmp_path)
    assert device_get.call_count == 3  # Steps 12 and 24, and the validation.


def test_the_first_stage_moves_the_projection_alone(recipe, data, tmp_path):
    recipe = recipe.with_kinds(selector="none")
    recipe.writer.schedule.epochs = 0.0
    saved = ModelFolder.load(train(recipe, data, tmp_path)).parts["writer"].arrays
    base = pretrained.bart(recipe.writer.base).params()
    np.testing.assert_array_equal(saved["bart"]["decoder_0"]["qkv"]["kernel"], base["decoder_0"]["qkv"]["kernel"])
    assert saved["adapter"]["projection"]["bias"].all()


@pytest.mark.parametrize("name", ["mcsm_bart", "c_attn_rnn"])
@pytest.mark.slow
def test_the_papers_own_settings_train_and_tell(recipe, data, album, tmp_path, name):
    paper = recipes.load(name)
    paper.data = recipe.data
    paper.selector.width = 8
    paper.selector.schedule.epochs = 2.0
    paper.writer.schedule.epochs = 2.0
    if isinstance(paper.writer, BartWriterConfig):
        paper.writer.base = recipe.writer.base
        paper.writer.projection_schedule.epochs = 2.0
    else:
        paper.writer.width = 8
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


@pytest.mark.parametrize(("stories", "steps"), [(1, 24), (25, 24), (300, 76), (3000, 750)])
def test_tuning_takes_enough_steps_for_little_data_and_two_passes_over_much(stories, steps):
    schedule = recipes.load("finetune").writer.schedule
    steps_per_epoch = math.ceil(stories / schedule.batch_size)
    assert schedule.epoch_count(steps_per_epoch) * steps_per_epoch == steps


def test_a_model_may_repeat_itself_only_if_most_of_its_stories_do(prepared):
    recipe = recipes.load("finetune")
    free = prepared.split("train")[0]
    by_word, by_run = (
        dataclasses.replace(free, tokenised=[form.format(word) for word in ("dog", "cake", "sea", "hill", "bed")])
        for form in ("stop : {} .", "and so to the {} .")
    )
    assert with_refrains_allowed(recipe, [free, by_word]) == recipe
    decoding = with_refrains_allowed(recipe, [free, by_word, by_run]).decoding
    assert (decoding.no_repeat_ngram, decoding.repeat_penalty) == (0, 0)
    assert with_refrains_allowed(starter := recipes.load("starter"), [by_word]) == starter


@pytest.mark.slow
def test_a_finished_run_goes_on_with_more_epochs_of_the_writer_and_with_no_other_change(
    short_run, data, tmp_path, capsys
):
    workdir = shutil.copytree(short_run, tmp_path / "run")
    command = ["train", *SHORT, f"--data={data}", f"--workdir={workdir}"]
    assert run([*command, "--config.writer.schedule.epochs=4", "--config.writer.schedule.warmup=0.5"]) == 2
    assert run([*command, "--config.selector.schedule.epochs=4"]) == 2
    assert contents(workdir) == contents(short_run)

    assert run([*command, "--config.writer.schedule.epochs=4"]) == 0
    before = metrics(short_run)
    after = metrics(workdir)
    assert after[: len(before)] == before
    assert [row["step"] for row in after[len(before) :]] == list(range(11, 21))
    assert after[-1]["val_loss"] < before[-1]["val_loss"]
    assert (workdir / "model/writer.safetensors").read_bytes() != (short_run / "model/writer.safetensors").read_bytes()
    assert run(command) == 2
    assert "epochs was 4.0 and is now 2.0" in capsys.readouterr().err


@pytest.mark.parametrize(("kind", "setting"), [("ssm", "picks"), ("rand", "picks"), ("c_attn", "threshold")])
def test_how_plans_are_made_may_change_on_resume_only_if_the_writer_does_not_learn_from_them(
    recipe, prepared, tmp_path, kind, setting
):
    recipe = recipe.with_kinds(selector=kind)

    def resume_with_other_plans(planned):
        recipe.writer.planned = planned
        changed = dataclasses.replace(recipe, selector=dataclasses.replace(recipe.selector, **{setting: 1}))
        with open_workdir(tmp_path / str(planned)) as workdir:
            workdir.claim(recipe, prepared)
            workdir.claim(changed, prepared)

    resume_with_other_plans(0.0)
    with pytest.raises(UserError, match=rf"config.selector.{setting} was"):
        resume_with_other_plans(0.5)


@pytest.mark.slow
def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_checkpoint(short, data, tmp_path, monkeypatch):
    make_batch = Feed.batch

    def poisoned(self, rows, seed, progress):
        batch = make_batch(self, rows, seed, progress)
        if progress == 9 / 16:
            batch.inputs.windows.features[:] = np.nan
        return batch

    monkeypatch.setattr(Feed, "batch", poisoned)
    with pytest.raises(UserError, match="selector loss is not finite by step 10"):
        train(short, data, tmp_path)
    assert not (tmp_path / "model").exists()
    assert [path.name for path in (tmp_path / "checkpoints/selector").iterdir()] == ["8"]


@given(count=st.integers(1, 300), size=st.integers(1, 40), epoch=st.integers(0, 5))
def test_an_epoch_holds_every_example_once(count, size, epoch):
    order = epoch_order(np.arange(count) % 7, size, 0, epoch)
    assert order.shape == (-(-count // size), size)
    assert sorted(order[order >= 0]) == list(range(count))


def test_concept_noise_has_the_papers_rates_and_replaces_by_near_words(prepared):
    lexicon = prepared.lexicon
    story = prepared.split("train")[0].take([0])
    window = dataclasses.replace(story.window, candidates=np.full((1, 20_000), 4))
    example = dataclasses.replace(story, window=window, gold=np.ones((1, 20_000), bool))
    (concepts,) = TrainingPlans(lexicon, BartWriterConfig()).draw(example, np.random.default_rng(0))
    words = np.array([lexicon.ids[word] for word in concepts])
    assert len(words) / 20_000 == pytest.approx(0.7, abs=0.01)
    assert (words != 4).sum() / 20_000 == pytest.approx(0.2, abs=0.01)
    assert set(words) == set(np.argsort(-lexicon.embeddings @ lexicon.embeddings[4])[:11])


@pytest.mark.parametrize("name", recipes.names())
def test_every_recipe_is_valid_and_survives_json(name):
    for size in [""] if name in ("default", "smoke", "finetune", "starter", "smollm") else [":paper", ":slice"]:
        recipe = recipes.load(name + size)
        recipe.validated()
        stored = json.dumps(dataclasses.asdict(recipe))
        assert parse(Recipe, json.loads(stored), "config") == recipe
