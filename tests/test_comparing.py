"""Scores that need no references, paired tests, and the blind reading."""

import html
import itertools
import json
import math
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from tests.browser import needs_chromium, phone
from vst_jax import UserError
from vst_jax.backbones import hub, pretrained
from vst_jax.cli.main import run
from vst_jax.config import SIGLIP
from vst_jax.evaluation import coherence, layouts, metrics, own_album, protocols
from vst_jax.evaluation.comparison import compare
from vst_jax.evaluation.layouts import Told
from vst_jax.evaluation.matching import Case
from vst_jax.evaluation.protocols import Measured
from vst_jax.evaluation.study import CRITERIA, Study
from vst_jax.storage.files import read_json_rows, write_json

HOSTILE = "<img src=x onerror=alert(1)>"


def json_of(capsys, *argv):
    assert run([*map(str, argv), "--json", "--nometeor"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def tiny_bases(data, tmp_path, monkeypatch):
    """The smoke recipe's random base models, in the place of the real ones."""
    for name, tiny in [(SIGLIP, "siglip"), (coherence.LANGUAGE_MODEL, "llama")]:
        shutil.copytree(data / "generated" / tiny, tmp_path / "bases" / name.partition("/")[2])
    monkeypatch.setenv("VST_JAX_MODELS", str(tmp_path / "bases"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("we swam . they ate pie !", 0),
        ("we swam . we swam .", 50),
        ("we swam . we ate . they left .", 100 / 9),
        ("very very very very good .", 50),
        ('he said `` go . " ! ! we went .', 0),
    ],
)
def test_repetition_by_hand(text, expected):
    assert metrics.repetition([text])["repetition"].value() == pytest.approx(expected)


@given(st.lists(st.lists(st.sampled_from("abcdef"), min_size=1, max_size=4, unique=True), min_size=1, max_size=5))
def test_saying_a_sentence_again_raises_repetition(sentences):
    told = [" ".join([*words, "."]) for words in sentences]
    before, after = metrics.repetition([" ".join(told), " ".join([*told, told[0]])])["repetition"].by_story()
    assert 0 <= before < after <= 100


def test_own_album_is_the_chance_of_beating_32_random_rivals():
    albums = [[f"zor{one}{other}k"] for one, other in itertools.product("aeiouy", repeat=2)][:34]
    references = [[" ".join(album)] for album in albums]
    assert own_album.metric("own", albums, references)["own"].value() == pytest.approx(100)
    # The second story's own album is beaten by one of its 33 rivals, which 32 draws miss once in 33 times.
    stories = [albums[0], [*albums[0], *albums[0], *albums[1]], *[[]] * 32]
    assert own_album.metric("own", stories, references)["own"].by_story()[:3] == pytest.approx([100, 100 / 33, 0])
    assert own_album.metric("own", [albums[0]] * 34, references)["own"].value() <= 100 / 33 + 1e-9
    assert not own_album.metric("own", albums[:32], references[:32])


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_bases")
def test_padding_does_not_change_a_likelihood_and_the_two_orders_share_one_chance():
    texts = ["we went to the beach .", "then i noticed the crab . " * 6]
    model = pretrained.llama(coherence.LANGUAGE_MODEL)
    for text, found in zip(texts, coherence.log_likelihoods(texts), strict=True):
        tokens = np.array(model.tokenizer().encode(text, add_special_tokens=False).ids)
        [logits] = model.module.apply({"params": model.params()}, tokens[None, :-1])
        log_chances = scipy.special.log_softmax(logits, axis=1)
        assert found == pytest.approx(log_chances[np.arange(len(logits)), tokens[1:]].sum(), rel=1e-4)
    one, other, alone = coherence.metric(["we went . it ended .", "it ended . we went .", "we went ."]).by_story()
    assert (one + other, alone) == (pytest.approx(100), None)


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_bases")
def test_told_albums_are_scored_without_references_and_story_by_story(model, album, tmp_path, capsys):
    photos = [shutil.copy(photo, tmp_path) for photo in album]
    write_json(
        tmp_path / "albums.json", [{"id": "bad", "photos": "no"}, *({"id": n, "photos": photos[n:]} for n in (0, 3))]
    )
    assert run(["tell", f"--model={model}", f"--each={tmp_path}/albums.json", f"--out={tmp_path}/told.jsonl"]) == 2
    command = ["evaluate", f"--predictions={tmp_path}/told.jsonl", f"--per_story={tmp_path}/each.jsonl"]
    assert json_of(capsys, *command).keys().isdisjoint({"bleu_4", "grounding", "coherence"})
    Path(photos[0]).unlink()
    scores = json_of(capsys, *command, f"--photos={tmp_path}")
    first, second = read_json_rows(tmp_path / "each.jsonl")
    assert (scores["stories"], scores["stories_with_photos"]) == (2, 1)
    assert (first["id"], first["grounding"], second["grounding"]) == ("0", None, pytest.approx(scores["grounding"]))
    assert scores["coherence"] == pytest.approx((first["coherence"] + second["coherence"]) / 2)


@pytest.mark.slow
def test_each_measure_tells_peoples_stories_from_damaged_ones(shared):
    try:
        for name in (SIGLIP, coherence.LANGUAGE_MODEL):
            hub.locate(name)
    except UserError:
        pytest.skip("the base models are not cached")
    files = {path.stem for path in (shared / "vist/images/test").iterdir()}
    albums = {story.album_id: story for story in layouts.read(shared / "vist") if files.issuperset(story.photos)}
    true = list(albums.values())
    rng = random.Random(0)
    damaged = {
        "true": [(story.sentences, story.photos) for story in true],
        "grounding": [(story.sentences, other.photos) for story, other in zip(true, true[7:] + true[:7], strict=True)],
        "coherence": [(rng.sample(story.sentences, 5), story.photos) for story in true],
        "repetition": [((*story.sentences[:4], story.sentences[1]), story.photos) for story in true],
    }
    measured = {}
    for name, stories in damaged.items():
        told = (Told(album, " ".join(texts), photos) for album, (texts, photos) in zip(albums, stories, strict=True))
        cases = {story.album_id: Case(story, []) for story in told}
        measured[name] = [protocols.measure(cases, photos=shared / "vist")]
    results = compare(measured)
    for name, sign in [("grounding", -1), ("coherence", -1), ("repetition", 1)]:
        print(name, results[name])
        assert sign * results[name][name]["difference"] > 0
        assert results[name][name]["p"] < 0.01


def runs_of(*scores):
    return [Measured([], {"score": metrics.mean_of_means(np.array(own)[:, None] / 100)}, {}) for own in scores]


@pytest.mark.parametrize("gain", [0.0, 0.1, 0.25, -0.2])
def test_the_paired_bootstrap_agrees_with_the_paired_t_test(gain):
    rng = np.random.default_rng(1)
    baseline = rng.normal(50, 15, 200)
    seeds = baseline + gain + rng.normal(0, 2, (3, 200))
    result = compare({"a": runs_of(baseline), "b": runs_of(*seeds)})["score"]
    expected = scipy.stats.ttest_rel(seeds.mean(axis=0), baseline)
    sampling_error = math.sqrt(expected.pvalue * (2 - expected.pvalue) / 1000)
    assert result["b"]["p"] == pytest.approx(expected.pvalue, abs=3 * sampling_error + 0.002)
    assert result["b"]["interval"] == pytest.approx(tuple(expected.confidence_interval()), abs=0.03)
    assert (result["a"]["sd"], result["b"]["sd"]) == (None, pytest.approx(seeds.mean(axis=1).std(ddof=1)))


@pytest.fixture
def systems(data, tmp_path):
    """Two files of stories for the generated albums: people's own, and a constant one that lacks an album."""
    stories = layouts.read(data / "generated/vist")
    write_json(tmp_path / "good.json", {story.album_id: story.text for story in stories})
    write_json(tmp_path / "dull.json", {story.album_id: f"It was a day. {HOSTILE}" for story in stories[:0:-1]})
    return [tmp_path / "dull.json", tmp_path / "good.json", f"--references={data}/generated/vist"]


def test_systems_are_compared_on_the_albums_that_all_have(systems, capsys):
    dull, good, references = systems
    results = json_of(capsys, "compare", f"dull={dull},{dull}", f"same={dull}", good, references)["rouge_l"]
    assert (results["dull"]["sd"], results["same"]["difference"], results["same"]["p"]) == (0, 0, 1)
    assert results[str(good)]["mean"] == pytest.approx(100)
    assert results[str(good)]["p"] < 0.01
    assert run(["compare", str(dull), str(good), references, "--nometeor"]) == 0
    assert re.search(r"^7 stories.*\nrouge_l\n.*good.json +100.00 +\+\d", capsys.readouterr().out, re.DOTALL)
    assert run(["compare", str(dull), str(dull)]) == 2


def test_a_study_is_balanced_and_its_tally_is_that_of_the_textbook(tmp_path):
    albums = [str(number) for number in range(50)]
    study = Study.deal({name: dict.fromkeys(albums, name) for name in "ab"}, dict.fromkeys(albums, ()))
    assert sum(pair.systems[0] == "a" for pair in study.pairs) == 25
    # Two readers agree on 20 wins and 15 losses, and differ on 5 and on 10 albums. Cohen's kappa is then 0.4.
    winners = {"ann": "b" * 25 + "a" * 25, "bo": "b" * 20 + "a" * 5 + "b" * 10 + "a" * 15}
    for reader, own in winners.items():
        choices = {at: {"overall": str(study.pairs[at].systems.index(winner) + 1)} for at, winner in enumerate(own)}
        write_json(tmp_path / reader, {"study": study.id, "reader": reader, "choices": choices})
    files = [tmp_path / reader for reader in ("ann", "bo", "ann")]
    [(criterion, row)] = study.tally(files)["b"].items()
    assert (criterion, row["albums"], row["ties"]) == ("overall", 50, 0)
    assert (row["wins"], row["preferred"], row["kappa"]) == pytest.approx((55, 55, 0.4))
    assert row["p"] == pytest.approx(2 * sum(math.comb(35, wins) for wins in range(20, 36)) / 2**35)
    write_json(tmp_path / "bo", {"study": study.id, "reader": "ann", "choices": choices})
    with pytest.raises(UserError, match="has other answers"):
        study.tally(files)
    with pytest.raises(UserError, match="a study of other stories"):
        Study.deal({name: dict.fromkeys(albums, name) for name in "ac"}, dict.fromkeys(albums, ())).tally(files)


@pytest.mark.slow
@needs_chromium
def test_a_person_answers_the_page_blind_and_the_same_command_tallies_it(systems, data, tmp_path, capsys):
    command = ["compare", *systems, f"--photos={data}/generated/vist", f"--study={tmp_path}/study"]
    assert json_of(capsys, *command) == {}
    text = html.unescape((tmp_path / "study/study.html").read_text("utf-8"))
    assert not re.search(r"good\.json|dull\.json|\[male\]| \.</p>", text)
    with phone() as page:
        page.goto((tmp_path / "study/study.html").as_uri())
        for section in page.locator("section").all():
            better = "Story 2" if "It was a day" in section.locator(".telling").first.inner_text() else "Story 1"
            for question, answer in [("overall", better), ("relevance", "Neither")]:
                section.get_by_role("group", name=CRITERIA[question]).get_by_label(answer).check()
        page.reload()
        page.get_by_label("Your name").fill("Zoë")
        with page.expect_download() as download:
            page.get_by_text("Save my answers").click()
        download.value.save_as(tmp_path / "study" / download.value.suggested_filename)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    [tally] = json_of(capsys, *command).values()
    assert {name: (row["albums"], row["wins"], row["ties"]) for name, row in tally.items()} == {
        "relevance": (7, 0, 100),
        "overall": (7, 100, 0),
    }
    assert run(list(map(str, command))) == 0
    assert re.search(r"overall +7 +100.0 .* p = 0.016", capsys.readouterr().out)
