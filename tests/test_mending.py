"""Writing some of a story's passages again, or typing them, while the others stay."""

import json

import jax.numpy as jnp
import numpy as np
import pytest

from tests.test_storyteller import THINGS, photos_of
from vst_jax import Storyteller, UserError
from vst_jax.cli.main import run
from vst_jax.decoding.beam import Beam
from vst_jax.decoding.loop import decode
from vst_jax.decoding.phrases import KeptPassages
from vst_jax.decoding.rules import Rules, Vocabulary
from vst_jax.pipeline import Pipeline
from vst_jax.storytelling.mending import Mending


@pytest.fixture(scope="module")
def teller(model):
    return Storyteller.load(model)


@pytest.fixture(scope="module")
def story(teller):
    return teller.tell(photos_of(THINGS), exclude="crab")


@pytest.mark.parametrize(("kept", "expected"), [([[1, 0], []], [1, 0, 1, 0]), ([[], [2, 0]], [2, 0, 2, 0])])
def test_a_new_passage_goes_with_the_kept_one_before_or_after_it(kept, expected):
    """The model's first passage is a 1, a 2 or, likeliest, a 3. Its second nearly always says the same."""
    first = jnp.log(jnp.array([1e-9, 0.2, 0.3, 0.5]))

    def step(opening, tokens, position, _passage):
        opening = jnp.where(position == 1, tokens, opening)
        wanted = jnp.where(position % 2, 0, opening)
        return jnp.where(position == 0, first, 6.0 * (jnp.arange(4) == wanted[:, None])), opening

    forced = np.array([[[*tokens, -1, -1][:2] for tokens in kept]])
    rules = Rules(Vocabulary.plain(4, end=0), jnp.array([2]), [KeptPassages(forced, 8.0)])
    assert decode(step, jnp.zeros(3, int), 0, 5, rules, Beam(3), None)[0, 0, :4].tolist() == expected


@pytest.mark.slow
def test_only_the_named_passages_change(teller, story):
    mended = teller.retell(story, redo=[3], typed={5: " The  end, 終. "})
    assert [old == new for old, new in zip(story.sentences, mended.sentences, strict=True)] == [1, 1, 0, 1, 0]
    assert mended.sentences[4] == "The end, 終."
    assert (mended.concepts, mended.excluded) == (story.concepts, story.excluded)
    assert mended.maps is story.maps


@pytest.mark.slow
def test_a_redone_passage_keeps_what_was_included_and_excluded(teller, story):
    with_boat = teller.retell(story, redo=[2], include="boat")
    assert "boat" in with_boat.sentences[1]
    assert "boat" in teller.retell(with_boat, redo=[2]).sentences[1]
    with pytest.raises(UserError, match="is excluded"):
        teller.retell(story, redo=[2], include="crab")
    assert "crab" in teller.retell(story, redo=[2], include="crab", exclude=()).sentences[1]


@pytest.mark.slow
def test_only_the_window_of_a_redone_passage_is_written(teller, monkeypatch):
    long_story = teller.tell(photos_of(THINGS * 3))
    written = []
    drafts = Pipeline._drafts
    monkeypatch.setattr(Pipeline, "_drafts", lambda self, *given: written.extend(given[0]) or drafts(self, *given))
    mended = teller.retell(long_story, redo=[7])
    assert len(written) == 1
    assert np.flatnonzero(np.array(mended.sentences) != long_story.sentences).tolist() == [6]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("redo", "typed", "message"),
    [
        ([0], {}, "numbered from 1 to 5"),
        ([], {6: "We won."}, "numbered from 1 to 5"),
        (3, {}, r"such as \[3\]"),
        (["3"], {}, "should be a number"),
        ([], {2: " "}, "must be a text"),
        ([2], {2: "We won."}, "both typed and to be redone"),
    ],
)
def test_a_wrong_change_is_refused(story, redo, typed, message):
    with pytest.raises(UserError, match=message):
        Mending.parse(story, redo, typed)


@pytest.mark.slow
def test_the_command_mends_a_saved_story_and_keeps_its_edits(model, album, tmp_path, capsys):
    def tell(*flags):
        status = run(["tell", f"--model={model}", "--json", *map(str, flags)])
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    saved = tell(*album[::-1])
    saved["sentences"][0] = "I typed this <b>myself</b>."
    path = tmp_path / "story.json"
    path.write_text(json.dumps(saved, indent=2), "utf-16")
    assert tell("--keep", path, "--html", tmp_path / "story.html")["sentences"] == saved["sentences"]
    assert "&lt;b&gt;myself" in (tmp_path / "story.html").read_text()
    mended = tell("--keep", path, "--redo", "2,4")
    assert [old == new for old, new in zip(saved["sentences"], mended["sentences"], strict=True)] == [1, 0, 1, 0, 1]

    assert tell("--keep", path, *album)["photos"] == saved["photos"]
    assert "would change nothing" in tell("--keep", path, "--exclude", "wave")
    assert "is of 5 photos, and 2 were given" in tell("--keep", path, *album[:2])
    assert "--redo" in tell("--keep", path, "--redo", "two")
    assert "--redo needs --keep" in tell(*album, "--redo", "2")
    path.write_text(json.dumps(saved | {"sentences": ["One."]}))
    assert "story.json: needs one entry for each photo" in tell("--keep", path)
