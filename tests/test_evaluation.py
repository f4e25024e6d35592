import dataclasses
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu

from vst_jax import UserError
from vst_jax.evaluation import layouts, meteor, metrics
from vst_jax.evaluation.layouts import Told
from vst_jax.evaluation.protocols import evaluate
from vst_jax.text import treebank

COLUMNS = ("bleu_4", "meteor", "rouge_l", "cider_d", "dist_2", "dist_3", "dist_4")
PUBLISHED = {
    "arel_IRL-init-iter100-tahn": (14.11, 35.24, 30.13, 9.50, 5.91, 13.67, 23.14),
    "chen_mcsm_rnn": (15.38, 36.26, 31.53, 11.03, 10.06, 23.09, 37.56),
    "chen_bart": (8.49, 31.59, 27.81, 8.67, 32.16, 66.86, 87.31),
}
REFERENCES = [
    Told("1", "we went to the beach . the waves were huge .", ("a",)),
    Told("1", "the dog ran along the sand all day .", ("b",)),
    Told("2", "the cake was n't ready , so we ate pie .", ("c",)),
    Told("3", "fireworks lit up the sky .", ("d",)),
]
HAS_JAVA = bool(shutil.which("java"))
needs_java = pytest.mark.skipif(not HAS_JAVA, reason="METEOR needs Java")
stories = st.lists(st.sampled_from("abc"), min_size=4, max_size=12).map(" ".join)


@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.slow
def test_published_figures(shared, name):
    told, references = (layouts.read(shared / f"published/{file}.json") for file in (name, "test_reference"))
    scores = evaluate(told, references)
    assert scores["stories"] == 1010
    for column, figure in zip(COLUMNS, PUBLISHED[name], strict=True):
        assert scores[column] == (pytest.approx(figure, abs=0.02) if HAS_JAVA or column != "meteor" else None)


@pytest.mark.slow
def test_the_same_stories_as_prose_score_the_same(shared):
    told, references = (layouts.read(shared / f"published/{file}.json") for file in ("chen_bart", "test_reference"))
    written = [dataclasses.replace(story, text=treebank.detokenise(story.text.split())) for story in told]
    scores = evaluate(written, references, with_meteor=False)
    for column, figure in zip(COLUMNS, PUBLISHED["chen_bart"], strict=True):
        assert column == "meteor" or scores[column] == pytest.approx(figure, abs=0.1)


def test_the_papers_gold_diversity(shared):
    firsts = json.loads((shared / "published/test_reference.json").read_text()).values()
    found = metrics.distinct([" ".join(treebank.tokenise(texts[0])) for texts in firsts])
    assert [found[name].value() for name in COLUMNS[4:]] == pytest.approx([47.76, 82.27, 95.05], abs=0.02)


@given(st.lists(st.tuples(stories, st.lists(stories, min_size=1, max_size=3)), min_size=2, max_size=6))
def test_bleu_and_dist_from_sums_are_the_corpus_figures(pairs):
    texts, references = zip(*pairs, strict=True)
    theirs, _ = Bleu().compute_score(dict(enumerate(references)), {i: [x] for i, x in enumerate(texts)}, verbose=0)
    ours = metrics.overlap(texts, references) | metrics.distinct(texts)
    assert [ours[f"bleu_{n}"].value() / 100 for n in (1, 2, 3, 4)] == pytest.approx(theirs, abs=1e-3)
    bigrams = [gram for text in texts for gram in zip(text.split(), text.split()[1:], strict=False)]
    assert ours["dist_2"].value() == pytest.approx(100 * len(set(bigrams)) / len(bigrams))


def test_the_interval_of_a_mean_is_the_textbooks():
    scores = np.random.default_rng(0).normal(0.3, 0.1, 400)
    interval = metrics.Metric(np.column_stack([scores, np.ones(400)])).interval()
    assert interval == pytest.approx(100 * (scores.mean() + np.array([-1.96, 1.96]) * scores.std() / 20), abs=0.15)


def test_concepts_are_held_to_their_best_reference():
    told = [Told("1", None, concepts=("dogs", "sand", "beach", "kite"), candidates=("dog", "sand", "run", "kite"))]
    scores = evaluate(told, REFERENCES)  # The second reference: dog, run, sand, day.
    assert [scores[f"concept_{letter}"] for letter in "prf"] == pytest.approx([50, 50, 50])
    assert [scores[f"candidate_{letter}"] for letter in "prf"] == pytest.approx([50, 200 / 3, 400 / 7])


def test_the_protocols_choose_their_references():
    told = [dataclasses.replace(REFERENCES[1], photos=("a",)), REFERENCES[1]]
    album, challenge = (evaluate(told, REFERENCES, name, with_meteor=False) for name in ("album", "challenge"))
    assert (album["stories"], album["rouge_l"]) == (1, 100)
    assert challenge["stories"] == 2
    assert 50 < challenge["rouge_l"] < 70


def test_unknown_and_missing_albums_are_named(caplog):
    with pytest.raises(UserError, match="1 predicted albums: 77"):
        evaluate([Told("77", "a story .")], REFERENCES)
    assert evaluate(REFERENCES[:1], REFERENCES, with_meteor=False)["missing"] == ["2", "3"]
    assert "are not scored: 2, 3" in caplog.text


@pytest.mark.slow
@needs_java
def test_a_newline_or_the_jars_separator_disturbs_no_other_story():
    told = [
        Told("1", "zebra\n||| \r quilt\u2028xylophone", ("a",)),
        REFERENCES[2],
        Told("3", "", ("d",)),
        REFERENCES[1],
    ]
    assert evaluate(told, REFERENCES, "challenge")["meteor"] == pytest.approx(50)


@pytest.mark.parametrize(
    ("script", "message"),
    [(None, "needs Java"), ("exec /bin/sleep 60", "no answer"), ("echo oops >&2; exit 1", "oops")],
)
def test_without_a_working_java_the_rest_is_given(tmp_path, monkeypatch, caplog, script, message):
    if script:
        (tmp_path / "java").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(meteor, "_START_SECONDS", 0)
    scores = evaluate(REFERENCES, REFERENCES)
    assert (scores["meteor"], scores["bleu_4"]) == (None, pytest.approx(100))
    assert message in caplog.text


def test_every_layout_reads_as_the_same_stories(tmp_path):
    records = [{"album_id": number, "photos": [10 + number], "text": "it was fun ."} for number in (1, 2)]
    contents = [layouts.write(records, layout) for layout in ("jsonl", "album", "challenge")]
    for content in (*contents, json.dumps(records), "\ufeff" + contents[0].replace("\n", "\r\n\r\n")):
        (tmp_path / "file").write_text(content, encoding="utf-8")
        assert [(story.album_id, story.text) for story in layouts.read(tmp_path / "file")] == [
            ("1", "it was fun ."),
            ("2", "it was fun ."),
        ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no stories"),
        ("{}", "holds no stories"),
        ('{"album_id": 1, "text": "a"}\n{"album', "line 2"),
        ('{"album_id": 1, "text": 3}', "story 1 has no string as its text"),
        ('{"5": []}', "album 5"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(UserError, match=rf"bad\.json: .*{message}"):
        layouts.read(tmp_path / "bad.json")
