"""The persona paper, on the generated corpus and a generated Image-Chat in which each persona has a word of its own."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score

from tests.chat import MUTE, WORDS
from tests.processes import metrics
from vst_jax import Storyteller, UserError, recipes
from vst_jax.cli.main import run
from vst_jax.components import Environment
from vst_jax.config import Schedule
from vst_jax.data import image_chat
from vst_jax.data.corpus import Sources
from vst_jax.data.dataset import Prepared
from vst_jax.data.embedders import BertEmbedder
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.nn.lstm import Lstm
from vst_jax.papers.prabhumoye2019 import judge, tables
from vst_jax.papers.prabhumoye2019.study import study
from vst_jax.parallel.devices import one_device
from vst_jax.personas.classifier import Classifier, ClassifierInputs
from vst_jax.personas.labelling import balanced_weights
from vst_jax.personas.table import PRESETS, Personas
from vst_jax.pipeline import Pipeline
from vst_jax.storage.files import write_json
from vst_jax.training import smoke
from vst_jax.training.feed import Feed
from vst_jax.training.mixture import Mixture
from vst_jax.training.state import FixedState, TrainBatch, TrainState
from vst_jax.training.steps import optimiser, training_step
from vst_jax.training.train import train
from vst_jax.types.examples import Utterance
from vst_jax.writers.glocal.config import GlocalConfig
from vst_jax.writers.glocal.network import GlocalNetwork, PersonaVectors
from vst_jax.writers.glocal.writer import GlocalWriter


def small(name, data, chat):
    recipe = recipes.load(f"{name}:slice")
    tiny = smoke.prepare(recipes.load("smoke"), data)
    recipe.dtype = "float32"
    recipe.sample_stories = 0
    recipe.data = dataclasses.replace(tiny.data, image_chat=True, bert=str(chat / "bert"))
    recipe.classifier = dataclasses.replace(
        recipe.classifier,
        clusters=6,
        width=8,
        filters=8,
        dropout=0.0,
        schedule=Schedule(5.0, 32, 2e-2, validate_every=5.0),
    )
    settings = {"width": 32, "embedding": 16, "dropout": 0.0, "feature_noise": 0.1, "max_tokens": 12, "alpha": 0.2}
    recipe.writer = dataclasses.replace(
        recipe.writer, **settings, schedule=Schedule(20.0, 16, 1e-2, validate_every=20.0)
    )
    return recipe


@pytest.fixture(scope="module")
def results(data, chat, tmp_path_factory):
    root, systems = tmp_path_factory.mktemp("personas"), {name: small(name, data, chat) for name in ("glocal", "sepd")}
    classifiers = {"encoder": dataclasses.replace(systems["glocal"].classifier, reads="encoder", layers=1)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vst_jax.evaluation.protocols.meteor", lambda *_: None)
        return root, study(systems, classifiers, Sources(data / "generated/vist", image_chat=chat), root, folds=2)


def test_the_reader_counts_the_real_quirks(shared):
    utterances, report = image_chat.read(shared / "image_chat")
    assert [sum(counts.values()) for counts in report.values()] == [31_488, 3000, 4500]
    assert report["train"]["unknown_trait"] == 1
    traits = {utterance.trait for utterance in utterances["train"]}
    assert len(traits) == 215
    assert traits >= {trait for own in PRESETS.values() for trait in own}


def test_the_reader_drops_what_is_no_utterance_and_names_a_bad_record(tmp_path):
    turns = [["Conceited (Arrogant)", " me\n first "], ["Crude", "x"], ["Calm", "[DISCONNECT]"], ["Calm", " "]]
    write_json(tmp_path / "train.json", [{"image_hash": 7, "dialog": turns}])
    assert image_chat.read(tmp_path) == (
        {"train": [Utterance("7", "conceited", "me first")]},
        {"train": {"utterances": 1, "unfinished": 2, "unknown_trait": 1}},
    )
    write_json(tmp_path / "valid.json", [{"dialog": turns}, {"dialog": ["text"]}])
    with pytest.raises(UserError, match=r"valid\.json: dialogue 2 "):
        image_chat.read(tmp_path)


@pytest.mark.slow
def test_p_and_s_are_the_means_of_equation_9(results, chat):
    prepared = Prepared.open(results[0] / "data")
    bert = BertEmbedder(str(chat / "bert"), "float32")
    personas = Personas.from_part(ModelFolder.load(results[0] / "sepd/model").parts["personas"])
    texts = [utterance.text for utterance in prepared.utterances("train") if utterance.trait in PRESETS["doubtful"]]
    np.testing.assert_allclose(personas.vectors[personas.names.index("doubtful")], bert(texts).mean(axis=0), atol=1e-5)
    passages = [passage for story in prepared.split("train") for passage in story.passages]
    np.testing.assert_allclose(personas.story_vector, bert(passages).mean(axis=0), atol=1e-4)


@pytest.mark.parametrize("sampled", [True, False])
def test_each_classifiers_set_is_balanced(sampled):
    groups = np.repeat(np.arange(5), [30, 8, 20, 9, 4])
    weights, own = balanced_weights(groups, 5, sampled), groups[:, None] == np.arange(5)
    np.testing.assert_allclose(
        [(weights * own).sum(axis=0), (weights * ~own).sum(axis=0)], [[30, 8, 20, 9, 4]] * 2, rtol=1e-5
    )


def test_balanced_scores_are_scikit_learns():
    labels, verdicts = np.random.default_rng(0).random((2, 200, 2)) < [[[0.2]], [[0.4]]]
    ours = judge.balanced_accuracies((np.arange(200) // 3).tolist(), labels, verdicts, "ab")
    assert ours["b"].value() == pytest.approx(100 * balanced_accuracy_score(labels[:, 1], verdicts[:, 1]))
    weights = 1 / np.bincount(labels[:, 0])[labels[:, 0].astype(int)]
    assert ours["a f1"].value() == pytest.approx(100 * f1_score(labels[:, 0], verdicts[:, 0], sample_weight=weights))


def test_the_lstm_is_flaxs_and_stands_still_over_padding():
    import flax.linen as nn

    x, ours = np.float32(np.random.default_rng(0).normal(size=(2, 5, 3))), Lstm(4, "float32")
    variables = ours.init(jax.random.key(0), x)
    kernels = [
        np.split(matrix, 4, axis=1)
        for matrix in (variables["params"]["input"]["kernel"], variables["params"]["recurrent"])
    ]
    cell = {f"i{gate}": {"kernel": k} for gate, k in zip("ifgo", kernels[0], strict=True)}
    cell |= {f"h{gate}": {"kernel": k, "bias": np.zeros(4, "f4")} for gate, k in zip("ifgo", kernels[1], strict=True)}
    theirs = nn.RNN(nn.LSTMCell(4)).apply({"params": {"cell": cell}}, x)
    outputs, state = ours.apply(variables, x, mask=np.arange(5) < np.array([[5], [3]]))
    np.testing.assert_allclose([*outputs[0], state[1, 0]], [*theirs[0], theirs[1, 2]], atol=1e-5)


# Whether the context and the words change with: the persona when all P are alike, P, and S.
ENTRIES = {
    "none": ("", ""),
    "mpp": ("p", ""),
    "lepc": ("pP", ""),
    "lepd": ("p", "P"),
    "sepc": ("pPS", ""),
    "sepd": ("p", "PS"),
}


@pytest.mark.parametrize("variant", ENTRIES)
def test_where_the_persona_enters(variant):
    module = GlocalNetwork(GlocalConfig(persona=variant, width=4, embedding=3), 9, "float32")
    z = jnp.ones((1, 5, 8))
    words = jnp.ones((1, 2), int)

    def parts(module, persona, p, s):
        personas = jnp.array([persona])
        vectors = PersonaVectors(personas=jnp.full((5, 3), p), story=jnp.full(3, s))
        return module.context(z, personas, vectors), module.words(words, personas, vectors)

    first, variables = module.init_with_output(jax.random.key(0), 0, 1.0, 0.5, method=parts)
    changes = {"p": (1, 1.0, 0.5), "P": (0, 2.0, 0.5), "S": (0, 1.0, 1.5), "both": (0, 2.0, 1.5)}
    after = {name: module.apply(variables, *change, method=parts) for name, change in changes.items()}
    moved = ["".join(name for name in "pPS" if not np.allclose(after[name][place], first[place])) for place in (0, 1)]
    assert tuple(moved) == ENTRIES[variant]
    if variant.startswith("se"):  # Only P − S counts.
        jax.tree.map(np.testing.assert_allclose, after["both"], first)


@pytest.fixture(scope="module")
def sepd(results):
    """SEPD's writer, its parameters, and its inputs for the validation stories."""
    model = Pipeline.load(results[0] / "sepd/model")
    stories = Prepared.open(results[0] / "data").split("val")
    batch = Feed(model.writer, stories).batch(np.arange(8), (), None)
    return model.writer, model.folder.parts["writer"].arrays, batch.inputs


@pytest.mark.slow
def test_a_story_keeps_its_persona_when_it_is_shown_with_a_selectors_plan(sepd, results):
    writer, _, inputs = sepd
    stories = Mixture(Prepared.open(results[0] / "data").split("val"), np.full((8, 5, 8), -1))
    with_plans = Feed(writer, stories).batch(np.arange(8), (), None).inputs
    np.testing.assert_array_equal(with_plans.prompt.persona, inputs.prompt.persona)
    assert len(set(inputs.prompt.persona)) > 1


@pytest.mark.slow
def test_the_state_carries_from_one_sentence_into_the_next(sepd):
    writer, params, inputs = sepd
    tokens = inputs.target.tokens.copy()
    tokens[:, 2] = 5
    changed = inputs.replace(target=inputs.target.replace(tokens=tokens))
    variables = {"params": params, "statistics": params["statistics"]}
    logits = writer.module.apply(variables, inputs, writer.constants.vectors)
    changed_logits = writer.module.apply(variables, changed, writer.constants.vectors)
    assert np.abs(logits - changed_logits)[inputs.target.token_photo == 1].max() > 1e-4


@pytest.mark.parametrize("reads", ["plain", "embeddings", "encoder"])
@pytest.mark.slow
def test_a_sure_distribution_is_classified_as_its_words_are(sepd, reads):
    trained, _, inputs = sepd
    recipe = trained.environment.recipe
    recipe = dataclasses.replace(recipe, classifier=dataclasses.replace(recipe.classifier, reads=reads, layers=1))
    classifier = Classifier(Environment(recipe, trained.lexicon, "float32"), 5)
    sentence = "we liked the goat ."
    pieces = np.array(classifier.encode([sentence]))
    params = classifier.init(jax.random.key(0), ClassifierInputs(pieces, labels=None, weights=None))
    params = jax.tree.map(lambda x: x + 0.1 * jax.random.normal(jax.random.key(1), x.shape), params)
    log_probabilities = jax.nn.log_softmax(classifier.bind(params, classifier.constants)(pieces))
    hard_loss = -log_probabilities[0, np.arange(5), np.array([0, 0, 1, 0, 0])].mean()

    parts = dict(trained.environment.parts)
    parts["classifier"] = dataclasses.replace(parts["classifier"], arrays=params)
    writer = GlocalWriter(recipe.writer, Environment(recipe, trained.lexicon, "float32", parts=parts), trained.words)
    # This is one story in the third persona, whose only sentence is that of the fourth photo.
    story = jax.tree.map(lambda x: x[:1].copy(), inputs)
    story.prompt.persona[:] = 2
    story.target.sentences[:] = -1
    story.target.sentences[0, 3, :5] = range(5)
    tokens = np.array([[writer.words.index(word) for word in sentence.split()]])
    sure_logits = 99 * jax.nn.one_hot(tokens, len(writer.words))
    soft_loss = writer.persona_losses(sure_logits, writer.constants.judges, story)
    np.testing.assert_allclose(soft_loss, hard_loss, rtol=1e-4)


@pytest.mark.slow
def test_the_classifiers_loss_moves_the_generator_and_not_the_classifiers(sepd, results, monkeypatch):
    writer, params, inputs = sepd
    monkeypatch.setattr(writer.config, "alpha", 0.0)
    schedule = Schedule(weight_decay=0.0)
    devices = one_device()
    tx = optimiser(schedule, 9)
    fixed = FixedState(frozen_params={}, constants=writer.constants, seed=0)
    state = devices.place_state(TrainState(params, tx.init(params), step=np.int32(0)))
    batch = devices.shard(TrainBatch(inputs, inputs.target.is_real))
    state, step_metrics = training_step(writer, tx, schedule, devices)(state, fixed, batch)
    assert step_metrics.gradient_norm > 0
    for name in ("local", "decoder_0", "out", "statistics"):
        assert not np.array_equal(jax.tree.leaves(params[name])[-1], jax.tree.leaves(state.params[name])[-1])
    # Glocal's run trained the classifiers and never read them; SEPD's took them over, and trained against them.
    before, after = ((results[0] / name / "model/classifier.safetensors").read_bytes() for name in ("glocal", "sepd"))
    assert before == after
    assert not (results[0] / "sepd/checkpoints/classifier").exists()


@pytest.mark.slow
def test_the_study_finds_what_was_planted(results):
    found, text = results[1], tables.markdown(results[1])
    assert all(own[part]["mean"] > 95 for own in found["classifiers"].values() for part in ("folds", "split"))
    assert sorted(sorted(traits) for traits, _ in found["clusters"].values()) == sorted(
        [MUTE, *(sorted(own[:2]) for own in PRESETS.values())]
    )
    blind, voiced = (found["systems"][name]["model"] for name in ("glocal", "sepd"))
    assert voiced["judge"] > 70 > 50 > blind["judge"]
    assert f"| {voiced['rouge_l']:.1f} | 78.1 / 79.4 / 31.3 / 35.0 / 73.9 | 59.6 | 16.89 |" in text


@pytest.mark.slow
def test_tell_takes_a_persona_by_name_and_lists_the_nearest_to_an_unknown_one(results, album):
    teller, blind = (Storyteller.load(results[0] / name / "model") for name in ("sepd", "glocal"))
    stories = [teller.tell(album, persona=name.upper()) for name in WORDS]
    assert [(story.persona, len(story.sentences)) for story in stories] == [(name, 5) for name in WORDS]
    assert sum(WORDS[story.persona] in story.text for story in stories) >= 4
    assert teller.tell(album[:2], seed=6).persona == "doubtful"
    with pytest.raises(UserError, match="nearest of its 5 are lively"):
        teller.tell(album, persona="livley")
    with pytest.raises(UserError, match="trained without personas"):
        blind.tell(album, persona="lively")
    assert blind.tell(album).sentences[0].startswith("We went to the beach")


@pytest.mark.slow
def test_evaluate_gives_the_personas_beside_the_baseline(results, data, capsys):
    root, found = results
    command = ["evaluate", f"--predictions={root}/sepd/test.jsonl", f"--references={data}/generated/vist", "--nometeor"]
    command += [f"--model={root}/sepd/model", f"--data={root}/data", f"--baseline={root}/glocal/test.jsonl"]
    assert run([*command, "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)["personas"]
    for side, name in (("model", "sepd"), ("baseline", "glocal")):
        assert [scores[side][key] for key in ("mean", "judge", "rouge_l")] == [
            found["systems"][name]["model"][key] for key in ("mean", "judge", "rouge_l")
        ]
    assert run(command) == 0
    assert f"judge       {scores['model']['judge']:7.2f}{scores['baseline']['judge']:9.2f}\n" in capsys.readouterr().out


@pytest.mark.slow
def test_a_model_can_discover_its_own_personas(results, data, chat, album, tmp_path):
    recipe = small("lepc", data, chat)
    recipe.classifier = dataclasses.replace(recipe.classifier, personas="discovered", count=6, reads="plain")
    recipe.writer.schedule.epochs = 0.1
    recipe.sample_stories = 1
    model = train(recipe, results[0] / "data", tmp_path)
    teller = Storyteller.load(model)
    personas = Personas.from_part(ModelFolder.load(model).parts["personas"])
    assert set(personas.names) == set(results[1]["clusters"])
    # The other clusters hold a refused trait, so no story is assigned to them, and none can be asked for.
    allowed = {
        name
        for name, traits in zip(personas.names, personas.traits, strict=True)
        if {"bland", "energetic", "patriotic"} & set(traits)
    }
    assigned = {personas.names[personas.assigned(str(number))] for number in range(99)}
    assert set(teller.personas) == allowed == assigned
    for name in set(personas.names) - allowed:
        with pytest.raises(UserError, match="is refused"):
            teller.tell(album, name)
    assert [path.name for path in sorted((tmp_path / "checkpoints").iterdir())] == ["classifier", "discovery", "writer"]


@pytest.mark.slow
def test_the_papers_sizes_run_for_a_few_steps(results, data, chat, tmp_path):
    recipe = recipes.load("sepc")
    recipe.data, recipe.sample_stories = small("sepc", data, chat).data, 0
    recipe.classifier.schedule, recipe.writer.schedule, recipe.log_every = Schedule(0.1), Schedule(0.05, 8, 1e-3), 1
    weights = ModelFolder.load(train(recipe, results[0] / "data", tmp_path)).parts["writer"].arrays
    assert weights["joined"]["kernel"].shape == (3072, 2048)
    first, *_, last = (row["loss"] for row in metrics(tmp_path) if row["stage"] == "writer")
    assert last < first
