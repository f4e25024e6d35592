"""Every selector and writer learns the generated corpus, and none is moved by padding."""

import json

import jax
import numpy as np
import pytest

from vst_jax import recipes
from vst_jax.config import Schedule
from vst_jax.data import batches
from vst_jax.data.corpus import Sources
from vst_jax.papers.chen2021 import tables
from vst_jax.papers.reproduction import SYSTEMS, reproduce
from vst_jax.pipeline import Pipeline
from vst_jax.training import smoke
from vst_jax.training.feed import Feed

LEARNED = ["mcsm_bart", "ssm_rnn", "i2c_rnn"]


def small(name, data):
    """A system of the paper at the smoke recipe's size."""
    recipe, system = smoke.prepare(recipes.load("smoke"), data), recipes.load(name)
    recipe.generated_corpus, recipe.sample_stories = False, 0
    recipe.selector.kind, recipe.selector.threshold = system.selector.kind, 0.5
    recipe.selector.picks = 0 if name == "ssm_rnn" else 2
    if name != "mcsm_bart":  # That one keeps the default recipe's selector, so that both kinds of MCSM are here.
        recipe.selector.hints, recipe.selector.loss, recipe.selector.lambda_c = False, "squared", 1.0
    recipe.writer.kind, recipe.writer.concepts = system.writer.kind, system.writer.concepts
    recipe.writer.tags, recipe.decoding.method = min(system.writer.tags, 2), system.decoding.method
    if system.writer.kind != "bart":
        recipe.writer.max_tokens, recipe.writer.blinding, recipe.writer.schedule = (
            12,
            (0.8,),
            Schedule(12.0, 16, 1e-2, validate_every=12.0),
        )
    return recipe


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
            sentence.split()[-2] in told
            for record, example in zip(records, prepared.split("test"), strict=True)
            for told, sentence in zip(record[field], example["sentences"], strict=True)
        ]
    )


@pytest.mark.parametrize("name", LEARNED)
@pytest.mark.slow
def test_a_learned_selector_finds_each_photos_thing_and_the_baselines_do_not(study, prepared, name):
    assert share_named(study, prepared, name, "concepts") >= 0.8
    assert max(share_named(study, prepared, base, "concepts") for base in ("rand_rnn", "frequency_rnn")) < 0.3


@pytest.mark.slow
def test_the_papers_mcsm_learns_which_thing_each_photo_shows(study, prepared):
    batch, right = batches.collate(list(prepared.split("test"))), []
    plans = Pipeline.load(study[0] / "mcsm_rnn/model").plans(batch, 0)
    for plan, sentences in zip(plans, batch["sentences"], strict=True):
        for words, scores, sentence in zip(plan.maps.candidates, plan.maps.m_i, sentences, strict=True):
            things = {word: score for word, score in zip(words, scores, strict=False) if word in smoke.THINGS}
            right.append(max(things, key=things.get) == sentence.split()[-2])
    assert np.mean(right) >= 0.8


@pytest.mark.parametrize("name", ["inet", "ks", "mcsm_rnn", "mcsm_bart", "image_bart"])
@pytest.mark.slow
def test_a_writer_names_each_photos_thing(study, prepared, name):
    assert share_named(study, prepared, name, "sentences") >= 0.8


@pytest.mark.slow
def test_c_attn_picks_the_candidates_that_ks_attends_to(study, prepared):
    ks, model = (Pipeline.load(study[0] / name / "model", dtype="float32") for name in ("ks", "c_attn_rnn"))
    batch = batches.collate(list(prepared.split("test")))
    variables, inputs = {"params": ks.model.parts["writer"].arrays}, ks.writer.source(batch, [])
    attended = np.asarray(ks.writer.module.apply(variables, inputs, ks.writer.constants, method="encode")[2]) > 0.5
    assert 0 < attended.mean() < 1
    for plan, candidates, marks in zip(model.plans(batch, 0), batch["candidates"], attended, strict=True):
        wanted = [set(model.lexicon.decode(row[own])) for row, own in zip(candidates, marks, strict=True)]
        assert list(map(set, plan.concepts)) == wanted


@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.slow
def test_padding_changes_no_plan_and_no_story(study, prepared, name):
    """A three-photo story alone, and in a batch with noise where its last two photos would be."""
    model = Pipeline.load(study[0] / name / "model", method="greedy")
    batch = batches.collate(list(prepared.split("test")))
    batch = {key: batch[key] for key in ("features", "tags", "photo_mask", "roles")}
    batch["photo_mask"][0, 3:], batch["tags"][0, 3:] = False, -1
    alone = jax.tree.map(lambda x: x[:1].copy(), batch)
    alone["features"][0, 3:], batch["features"][0, 3:] = 0, 9
    (ours,), (theirs, *_) = model.run([alone, batch], 0)
    assert (ours.plan.concepts, ours.samples) == (theirs.plan.concepts, theirs.samples)
    assert len(ours.samples[0]) == len(ours.plan.concepts) == 3


@pytest.mark.parametrize(
    ("name", "part"),
    [*((name, "selector") for name in LEARNED), *((name, "writer") for name in ("ks", "mcsm_rnn", "mcsm_bart"))],
)
@pytest.mark.slow
def test_more_padding_changes_no_loss(study, prepared, name, part):
    model = Pipeline.load(study[0] / name / "model")
    component, params = getattr(model, part), jax.device_put(model.model.parts[part].arrays)
    inputs = Feed(component, prepared.split("val")).inputs(np.arange(8), (), None)
    fills = {"candidates": -1, "concepts": -1, "target": -1, "source_photo": -1, "source": 1}
    fills |= dict.fromkeys(["ties", "gold", "paired", "source_mask", "target_photo"], 0)
    wider = jax.tree.map(lambda x: x[np.arange(11) % 8], inputs)
    for key in fills.keys() & inputs.keys():
        wider[key] = np.pad(wider[key], [(0, 0)] * (wider[key].ndim - 1) + [(0, 3)], constant_values=fills[key])
    if "order" in inputs:  # Nodes are numbered by K.
        order, size = wider["order"], inputs["candidates"].shape[-1]
        wider["order"] = np.where(order < 0, -1, order + 3 * (order // size))
    losses = [np.array(jax.jit(component.loss)(params, component.constants, x, {}))[:, :8] for x in (inputs, wider)]
    np.testing.assert_allclose(*losses, rtol=1e-3, atol=1e-5)


@pytest.mark.slow
def test_blinding_hides_one_photo_and_then_two_and_keeps_their_passages(study, prepared):
    writer = Pipeline.load(study[0] / "inet/model").writer
    writer.recipe.writer.blinding, writer.recipe.writer.shorten = (0.5, 0.8), 0.0
    for progress, seen in [(None, 5), (0.49, 5), (0.5, 4), (0.8, 3)]:
        inputs = Feed(writer, prepared.split("val")).inputs(np.arange(8), (), progress)
        assert (inputs["seen"].sum(axis=1) == seen).all()
        assert (inputs["target"][..., 0] > 0).all()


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
