"""The layouts in which other groups release their stories all score as the plain one does, or are refused."""

import json
import logging

import pytest

from vst_jax.cli.main import run
from vst_jax.data import own_stories, vist
from vst_jax.evaluation import layouts, protocols
from vst_jax.storage.files import write_json

PEOPLE = {
    "11": ("1", ["we went to the lake .", "the dog swam all day ."]),
    "12": ("1", ["the lake was cold .", "our dog loved it ."]),
    "13": ("2", ["the parade came by .", "a band played ."]),
}
TOLD = {"1": ["we drove to the lake .", "the dog swam ."], "2": ["a band played .", "the parade was loud ."]}
STORIES = {album: " ".join(sentences) for album, sentences in TOLD.items()}
ROWS = [
    {"story_id": story, "album_id": album, "photo_flickr_id": f"{album}{place}", "text": text}
    | {"worker_arranged_photo_order": place}
    for story, (album, sentences) in PEOPLE.items()
    for place, text in enumerate(sentences)
]


@pytest.fixture
def evaluate(tmp_path, capsys):
    write_json(vist.stories_file(tmp_path, "test"), {"info": {}, "annotations": [[row] for row in ROWS]})

    def call(predictions, references=None, *more):
        write_json(tmp_path / "told.json", predictions)
        write_json(tmp_path / "references.json", references)
        path = tmp_path if references is None else tmp_path / "references.json"
        status = run(["evaluate", f"--predictions={tmp_path}/told.json", f"--references={path}", "--json", *more])
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return lambda predictions, references=None, meteor="--nometeor": call(predictions, references, meteor)


@pytest.mark.parametrize(
    "predictions",
    [
        TOLD,
        {album: [sentences] for album, sentences in TOLD.items()},
        {album: [[sentence] for sentence in sentences] for album, sentences in TOLD.items()},
        {album: [story, "another story . it is not scored ."] for album, story in STORIES.items()},
        {story: STORIES[album] for story, (album, _) in PEOPLE.items()},
        {story: TOLD[album] for story, (album, _) in PEOPLE.items()},
        [{"story_id": int(story), "text": STORIES[album]} for story, (album, _) in PEOPLE.items()],
        [{"album_id": album, "text": story, "prompt": "tell a story"} for album, story in STORIES.items()],
        [{"album_id": key, "story_id": 9, "text": x, "photos": [x]} for key, own in TOLD.items() for x in own],
        [{"album_id": album, "sentences": sentences} for album, sentences in TOLD.items()],
        [{"album_id": album, "text": sentence} for album, sentences in TOLD.items() for sentence in sentences],
    ],
)
def test_predictions_in_any_layout_score_alike(evaluate, predictions):
    right = evaluate({album: [story] for album, story in STORIES.items()})
    assert right["cider_d"] > 0
    assert evaluate(predictions) == right


def test_passages_of_several_sentences_are_known_by_their_length(evaluate):
    passages, references = ["we went out . it was warm ."] * 5, {"1": ["we went to the lake . " * 8]}
    assert evaluate({"1": passages}, references) == evaluate({"1": " ".join(passages)}, references)


@pytest.mark.parametrize(
    "references",
    [
        {"images": [], "annotations": [[row] for row in ROWS]},
        ROWS,
        {album: [own for other, own in PEOPLE.values() if other == album] for album in TOLD},
    ],
)
def test_references_in_any_layout_score_alike(evaluate, references):
    assert evaluate(STORIES, references) == evaluate(STORIES)


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        ([row | {"ours": STORIES[row["album_id"]]} for row in ROWS], None, "whose `text` is a person's"),
        ([{"album_id": "2", "text": "The parade came by. A band played.", "x": STORIES["2"]}], None, "is in x"),
        ({"1": [STORIES["1"], "it rained ."]}, None, "could be its stories or the sentences of one"),
        ({"1": " ".join(TOLD["1"] * 2)}, TOLD, "--references: has single passages"),
        (dict.fromkeys([*PEOPLE, "note"], STORIES["1"]), None, "no story for 1 predicted albums: note"),
        ({"11": STORIES["1"]}, STORIES, "if these are story ids"),
        ({"1": "boat " * 30_000}, None, "150,000 characters is past the limit"),
        ({"1": ["a boat ."] * 2000}, None, "2,000 texts, which is past the limit"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(evaluate, predictions, references, message):
    assert message in evaluate(predictions, references)


def test_a_users_own_stories_are_references_window_by_window(tmp_path):
    row = {"photos": [f"~IMG{place}.jpg" for place in range(7)], "sentences": [f"Boat {x} came by" for x in "abcdefg"]}
    (path := tmp_path / "mine.jsonl").write_text(json.dumps(row))
    stories, files = own_stories.read(path)
    assert files["~IMG0.jpg"] == tmp_path / "~IMG0.jpg"
    told = [layouts.Told(own.album_id, " ".join(own.originals), own.photo_ids) for own in stories["train"]]
    scores = protocols.evaluate(told, layouts.read(path), with_meteor=False)
    assert (scores["stories"], scores["rouge_l"]) == (2, pytest.approx(100))


@pytest.mark.parametrize(
    ("program", "reason"),
    [("\0no program", "Exec format error"), ("#!/bin/sh\necho Could not reserve heap; exit 1", "reserve heap")],
)
def test_a_java_that_cannot_start_costs_only_meteor(evaluate, tmp_path, monkeypatch, caplog, program, reason):
    (tmp_path / "java").write_text(program)
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(logging.getLogger("vst_jax"), "propagate", True)
    assert evaluate(STORIES, meteor="--meteor") == evaluate(STORIES)
    assert reason in caplog.text
