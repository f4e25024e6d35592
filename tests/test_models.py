"""Every selector and writer learns the generated corpus, and none is moved by padding."""

import dataclasses
import json

import jax
import numpy as np
import pytest

from vst_jax import recipes
from vst_jax.config import Schedule
from vst_jax.data.corpus import Sources
from vst_jax.papers.chen2021 import tables
from vst_jax.papers.chen2021.systems import SYSTEMS
from vst_jax.papers.reproduction import reproduce
from vst_jax.pipeline import Pipeline, Task
from vst_jax.training import smoke
from vst_jax.training.feed import Feed
from vst_jax.types.drafts import Request
from vst_jax.types.options import Options
from vst_jax.types.windows import WindowBatch

LEARNED = ["mcsm_bart", "ssm_rnn", "i2c_rnn"]
# The value that pads the last axis of each array of a component's inputs, by the array's path.
FILLS = {
    ".windows.candidates": -1,
    ".windows.ties": 0,
    ".gold": 0,
    ".paired": 0,
    ".prompt.concepts": -1,
    ".prompt.tokens": 1,
    ".prompt.token_photo": -1,
    ".prompt.token_mask": 0,
    ".target": -1,
    ".target.tokens": -1,
    ".target.token_photo": 0,
}
# The settings of the RNN writer and of KS, and so also of C_Attn's network.
SMALL_GRU = {"width": 32, "dropout": 0.0, "max_tokens": 12, "blinding": (0.8,), "shorten": 0.2}


def small(name, data):
    """A system of the paper at the smoke recipe's size."""
    system = recipes.load(name)
    recipe = smoke.prepare(recipes.load("smoke"), data).with_kinds(system.selector.kind, system.writer.kind)
    recipe.generated_corpus = False
    recipe.sample_stories = 0
    recipe.decoding.method = system.decoding.method

    match recipe.selector.kind:
        # `mcsm_bart` keeps the smoke recipe's selector, so that both kinds of MCSM are here.
        case "mcsm" if name != "mcsm_bart":
            recipe.selector = dataclasses.replace(recipe.selector, node_features=False, loss="squared", lambda_c=1.0)
        case "ssm":
            recipe.selector = dataclasses.replace(recipe.selector, node_features=False, picks=0)
        case "i2c" | "rand" | "frequency":
            recipe.selector.picks = 2
        case "c_attn":
            recipe.selector = dataclasses.replace(recipe.selector, **SMALL_GRU, threshold=0.5)

    if recipe.writer.kind != "ks":
        recipe.writer.concepts = system.writer.concepts
    if recipe.writer.kind == "bart":
        recipe.writer.tags = min(system.writer.tags, 2)
    else:
        schedule = Schedule(12.0, 16, 1e-2, validate_every=12.0)
        recipe.writer = dataclasses.replace(recipe.writer, **SMALL_GRU, schedule=schedule)
    return recipe


def task_for(window):
    return Task(window, Options(seed=window.derive_seed(0)))


@pytest.fixture(scope="module")
def study(data, tmp_path_factory):
    root, systems = tmp_path_factory.mktemp("study"), {name: small(name, data) for name in SYSTEMS}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vst_jax.evaluation.protocols.meteor", lambda *_: None)  # Java takes seconds to start.
        return root, systems, reproduce(systems, Sources(data / "generated/vist"), root)


def share_named(study, prepared, name, field):
    """The share of test photos whose thing is in their concepts, or their passage."""
    records = map(json.loads, (study[0] / name / "test.jsonl").read_text().splitlines())
    return np.mean(
        [
            sentence.split()[-2] in output
            for record, example in zip(records, prepared.split("test"), strict=True)
            for output, sentence in zip(record[field], example.tokenised, strict=True)
        ]
    )


@pytest.mark.parametrize("name", LEARNED)
@pytest.mark.slow
def test_a_learned_selector_finds_each_photos_thing_and_the_baselines_do_not(study, prepared, name):
    assert share_named(study, prepared, name, "concepts") >= 0.8
    assert max(share_named(study, prepared, base, "concepts") for base in ("rand_rnn", "frequency_rnn")) < 0.3


@pytest.mark.slow
def test_the_papers_mcsm_learns_which_thing_each_photo_shows(study, prepared):
    examples = prepared.split("test")
    plans = Pipeline.load(study[0] / "mcsm_rnn/model").select([task_for(example.window) for example in examples])
    right = []
    for plan, example in zip(plans, examples, strict=True):
        for words, scores, sentence in zip(plan.maps.candidates, plan.maps.m_i, example.tokenised, strict=True):
            things = {word: score for word, score in zip(words, scores, strict=False) if word in smoke.THINGS}
            right.append(max(things, key=things.get) == sentence.split()[-2])
    assert np.mean(right) >= 0.8


@pytest.mark.parametrize("name", ["inet", "ks", "mcsm_rnn", "mcsm_bart", "image_bart"])
@pytest.mark.slow
def test_a_writer_names_each_photos_thing(study, prepared, name):
    assert share_named(study, prepared, name, "sentences") >= 0.8


@pytest.mark.slow
def test_c_attn_picks_the_candidates_that_ks_attends_to(study, prepared):
    ks = Pipeline.load(study[0] / "ks/model", dtype="float32")
    model = Pipeline.load(study[0] / "c_attn_rnn/model", dtype="float32")
    windows = [example.window for example in prepared.split("test")]
    prompt = ks.writer.decoding_prompt([Request(window, [], Options()) for window in windows])
    network = ks.writer.module.bind({"params": ks.folder.parts["writer"].arrays})
    attended = np.asarray(network.encode(prompt, ks.writer.constants).attention) > 0.5
    assert 0 < attended.mean() < 1
    plans = model.select([task_for(window) for window in windows])
    for plan, window, marks in zip(plans, windows, attended, strict=True):
        expected = [set(model.lexicon.decode(row[mark])) for row, mark in zip(window.candidates, marks, strict=True)]
        assert list(map(set, plan.concepts)) == expected


@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.slow
def test_padding_changes_no_plan_and_no_story(study, prepared, name, monkeypatch):
    """A three-photo story alone, and in a batch with noise where its last two photos would be."""
    model = Pipeline.load(study[0] / name / "model", method="greedy")
    first, *others = (example.window for example in prepared.split("test"))
    short = model.lexicon.window(first.features[:3], first.roles[:3], first.tags[:3], model.recipe.data)
    (alone,) = model.run([task_for(short)])

    stack = WindowBatch.stack
    noisy_photo_counts = []

    def stack_with_noise(windows):
        batch = stack(windows)
        batch.features[~batch.photo_mask] = 9
        noisy_photo_counts.append((~batch.photo_mask).sum())
        return batch

    monkeypatch.setattr(WindowBatch, "stack", stack_with_noise)
    in_batch, *_ = model.run([task_for(window) for window in (short, *others)])
    assert 2 in noisy_photo_counts
    assert alone.plan.concepts == in_batch.plan.concepts
    assert alone.texts == in_batch.texts
    assert len(alone.texts[0].passages) == len(alone.plan.concepts) == 3


@pytest.mark.parametrize(
    ("name", "part"),
    [*((name, "selector") for name in LEARNED), *((name, "writer") for name in ("ks", "mcsm_rnn", "mcsm_bart"))],
)
@pytest.mark.slow
def test_more_padding_changes_no_loss(study, prepared, name, part):
    model = Pipeline.load(study[0] / name / "model")
    component = getattr(model, part)
    params = jax.device_put(model.folder.parts[part].arrays)
    inputs = Feed(component, prepared.split("val")).batch(np.arange(8), (), None).inputs
    widened_paths = []

    def with_more_padding(key_path, array):
        """Adds three rows, and three entries to the last axis if that is one that gets padded."""
        path = jax.tree_util.keystr(key_path)
        array = array[np.arange(11) % 8]
        if path == ".order":  # Nodes are numbered by K.
            per_photo = inputs.windows.candidates.shape[-1]
            return np.where(array < 0, -1, array + 3 * (array // per_photo))
        if path not in FILLS:
            return array
        widened_paths.append(path)
        return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, 3)], constant_values=FILLS[path])

    wider = jax.tree.map_with_path(with_more_padding, inputs)
    assert len(widened_paths) >= 2
    loss = jax.jit(component.loss)
    losses = loss(params, component.constants, inputs, {})
    wider_losses = loss(params, component.constants, wider, {})
    np.testing.assert_allclose(losses.totals, wider_losses.totals[:8], rtol=1e-3, atol=1e-5)
    np.testing.assert_array_equal(losses.counts, wider_losses.counts[:8])


@pytest.mark.slow
def test_blinding_hides_one_photo_and_then_two_and_keeps_their_passages(study, prepared):
    writer = Pipeline.load(study[0] / "inet/model").writer
    writer.config.blinding = (0.5, 0.8)
    writer.config.shorten = 0.0
    for progress, visible in [(None, 5), (0.49, 5), (0.5, 4), (0.8, 3)]:
        inputs = Feed(writer, prepared.split("val")).batch(np.arange(8), (), progress).inputs
        assert (inputs.prompt.is_visible.sum(axis=1) == visible).all()
        assert (inputs.target[..., 0] > 0).all()


@pytest.mark.slow
def test_systems_share_their_parts_and_a_second_run_trains_nothing(study, data, monkeypatch):
    root, systems, scores = study
    assert (root / "ssm_rnn/model/writer.safetensors").read_bytes() == (
        root / "mcsm_rnn/model/writer.safetensors"
    ).read_bytes()
    assert not (root / "c_attn_rnn/checkpoints").exists()
    monkeypatch.delattr("vst_jax.papers.reproduction.train")
    monkeypatch.setattr("vst_jax.evaluation.protocols.meteor", lambda *_: None)
    assert reproduce(systems, Sources(data / "generated/vist"), root) == scores


@pytest.mark.slow
def test_the_tables_hold_the_scores_beside_the_papers(study):
    text, mcsm = tables.markdown(study[2]), study[2]["mcsm_rnn"]
    (row,) = [line for line in text.splitlines() if line.startswith("| MCSM |")]
    assert f"| {mcsm['candidate_p']:.1f} (" in row
    assert row.endswith("| 45.3 / 40.9 / 42.99 |")
    assert "| KG-Story (quoted, not run) | – | – | – | 18.73 / 38.65 / 57.22 |" in text
