"""Learning from the model-written corpus: notes, titles, voices and captions, on a generated corpus of that form."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

from tests.conftest import once
from tests.test_storyteller import photos_of
from vst_jax import Storyteller, UserError, recipes, report
from vst_jax.backbones import pretrained
from vst_jax.cli.main import run
from vst_jax.concepts.occasions import Occasions
from vst_jax.config import CaptionerConfig, OccasionConfig, Schedule
from vst_jax.data import vist, written
from vst_jax.data.corpus import Sources
from vst_jax.data.dataset import Prepared
from vst_jax.data.prepare import prepare
from vst_jax.personas.story_voices import VOICES
from vst_jax.pipeline import Pipeline
from vst_jax.storage.files import read_json, write_json
from vst_jax.storytelling.captioner import Captioner, main_clause
from vst_jax.text import names, prose
from vst_jax.training import smoke
from vst_jax.training.train import train

CORPUS = Path(__file__).parents[1] / "corpus"
BEACH = ["wave", "shell", "crab", "towel", "kite"]


def line(**changes):
    fields = {"photo_ids": ["1"], "voice": None, "note": None, "title": "A Day Out", "sentences": ["We had a day out."]}
    return fields | changes


def write_lines(folder, lines):
    folder.mkdir(exist_ok=True)
    (folder / "stories.jsonl").write_text("".join(json.dumps(values) + "\n" for values in lines))
    return folder


def read_all(folder, voices=()):
    return [story for stories in written.read(folder, voices).values() for story in stories]


def test_names_become_stand_ins_and_no_concepts(tmp_path):
    noted = line(note="a day with Zoë", title="Zoë's Christmas Walk", sentences=["We spent a day with Zoë."])
    [story] = read_all(write_lines(tmp_path, [noted]))
    assert (story.note, story.title) == ("a day with Jordan", "Jordan's Christmas walk")
    assert story.originals == ("We spent a day with Jordan.",)
    assert "jordan" not in story.sentences[0]


def test_a_story_without_a_note_mostly_gets_its_occasion_as_one(tmp_path):
    noted = line(occasion="a hike", note="a day with Zoë", sentences=["We had a day with Zoë."])
    lines = [noted, *[line(occasion="a hike")] * 200]
    first, *others = read_all(write_lines(tmp_path, lines))
    assert first.note == "a day with Jordan"
    assert {story.note for story in others} == {"", "a hike"}
    assert 170 < sum(bool(story.note) for story in others) < 195


def test_the_occasion_is_the_one_that_all_photos_fit_and_else_none():
    names = [f"occasion {number}" for number in range(16)]
    occasions = Occasions(names, np.eye(16, dtype=np.float32), np.array([1000, *[1] * 15]))
    occasions = Occasions.of({"occasions": occasions.to_part()})
    config = OccasionConfig(prior=0.0, min_fit=2.0)
    photos = np.eye(16)[[3, 5, 3, 7, 3]]
    assert occasions.guess(photos, config) == "occasion 3"
    assert occasions.guess(np.eye(16)[:8] - 1 / 16, config) == occasions.guess(photos[:0], config) == ""
    close_call = np.eye(16)[[0, 0, 0, 3, 3, 3, 3]]
    assert occasions.guess(close_call, config) == "occasion 3"
    assert occasions.guess(close_call, OccasionConfig(prior=0.2, min_fit=2.0)) == "occasion 0"


def test_other_voices_and_unfit_stories_are_left_out(tmp_path):
    lines = [line(), line(voice="lively"), line(voice="cruel"), line(title="A Stupid Day")]
    assert [story.voice for story in read_all(write_lines(tmp_path, lines), ["lively"])] == ["", "lively"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sentences": []}, "story 2 needs one sentence"),
        ({"captions": ["A.", "B."]}, "one caption"),
        ({"title": 3}, "title"),
    ],
)
def test_a_wrong_line_is_named(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        written.read(write_lines(tmp_path, [line(), line(**changes)]), ())


@pytest.mark.slow
def test_the_whole_corpus_is_read_and_passes_the_filter():
    count = sum(len(path.read_text("utf-8").splitlines()) for path in CORPUS.glob("*.jsonl"))
    stories = read_all(CORPUS, VOICES)
    assert len(stories) == count
    assert {story.voice for story in stories} == {"", *VOICES}


def generated_line(number, story):
    """A story with a note names its person, a lively one ends in "!", and one with captions follows those alone."""
    things = [re.search(r"(\w+) \.$", text)[1] for text in story.sentences]
    values = line(photo_ids=story.photo_ids, title=f"The {things[0].title()}")
    rng = np.random.default_rng(number)
    if rng.random() < 0.5:
        things = rng.choice(smoke.THINGS, len(things)).tolist()
        values["captions"] = [f"The {thing}." for thing in things]
    values["sentences"] = [f"We saw the {thing}." for thing in things]
    if rng.random() < 0.3:
        values["note"] = "saw Amara"
        values["sentences"][0] = f"Amara saw the {things[0]}."
    elif rng.random() < 0.4:
        verb = str(rng.choice(["liked", "noticed"]))
        values["occasion"] = f"we {verb}"
        values["sentences"][0] = f"We {verb} the {things[0]}."
    if rng.random() < 0.3:
        values["voice"] = "lively"
        values["sentences"] = [text.replace(".", "!") for text in values["sentences"]]
    return values


@pytest.fixture(scope="module")
def small_captioner(data, tmp_path_factory):
    """A SmolVLM with random weights."""
    folder = tmp_path_factory.mktemp("captioner")
    tokenizer = Tokenizer.from_file(str(data / "generated/bart/tokenizer.json"))
    tower = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = {
        "model_type": "idefics3",
        "scale_factor": 2,
        "tie_word_embeddings": False,
        "vision_config": tower | {"image_size": 16, "patch_size": 4},
        "text_config": tower | {"vocab_size": tokenizer.get_vocab_size()},
    }
    scaling = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 16}, "resample": 1}
    write_json(folder / "preprocessor_config.json", scaling | {"image_mean": [0.5] * 3, "image_std": [0.5] * 3})
    smoke.write_base(folder, config, tokenizer, pretrained.smolvlm)
    return str(folder)


def write_bart_that_knows_stand_ins(like, folder):
    tokenizer = Tokenizer.from_file(str(like / "tokenizer.json"))
    tokenizer.add_tokens([f" {name}" for name in names.STAND_INS])
    config = read_json(like / "config.json") | {"vocab_size": tokenizer.get_vocab_size()}
    smoke.write_base(folder, config, tokenizer, pretrained.bart)
    return folder


@pytest.fixture(scope="module")
def trained(data, common, small_captioner):
    def train_on_generated_lines(root):
        root.mkdir()
        stories = vist.read_stories(data / "generated/vist", "train")
        corpus = write_lines(root / "corpus", [generated_line(*pair) for pair in enumerate(stories * 2)])
        recipe = smoke.prepare(recipes.load("smoke"), data)
        recipe.writer.base = str(write_bart_that_knows_stand_ins(data / "generated/bart", root / "bart"))
        recipe.generated_corpus = False
        recipe.sample_stories = 0
        recipe.data.written = True
        recipe.data.voices = ("lively", "curious")
        recipe.selector.schedule.epochs = 1.0
        for setting in ("voices", "notes", "titles", "captions", "retag"):
            setattr(recipe.writer, setting, True)
        recipe.writer.concepts = False  # A gold plan would give away what the captions say.
        recipe.writer.projection_schedule.epochs = 0.0
        recipe.writer.schedule = Schedule(20.0, 16, 4e-3, validate_every=20.0)
        recipe.captioner.base = small_captioner
        recipe.decoding.method = "beam"
        recipe.decoding.min_passage_words = 1
        prepare(recipe.data, Sources(data / "generated/vist", written=corpus), root)
        train(recipe, root, root / "run")

    return once(common / "written", train_on_generated_lines)


@pytest.fixture
def teller(trained, monkeypatch):
    """The trained model, with a captioner that finds nothing to say."""
    monkeypatch.setattr(Captioner, "__call__", lambda _self, photos: [""] * len(photos))
    return Storyteller.load(trained / "run/model")


@pytest.mark.slow
def test_prepared_data_keeps_the_written_columns_and_vists_test_split(trained):
    prepared = Prepared.open(trained)
    examples = list(prepared.split("train"))
    assert {(example.note, example.voice) for example in examples} == {
        (note, voice) for note in ("", "saw Jordan", "we liked", "we noticed") for voice in ("", "lively")
    }
    assert {any(example.window.captions) for example in examples} == {False, True}
    assert prepared.split("test")[0].album_id == "test0"


@pytest.mark.slow
def test_a_story_has_a_title_a_voice_and_the_names_of_its_note(teller):
    plain = teller.tell(photos_of(BEACH))
    assert (plain.title, plain.sentences) == ("The wave", [f"We saw the {thing}." for thing in BEACH])
    assert "<h1>The wave</h1>" in report.story_page(plain)
    assert teller.retell(plain, "lively").text.count("!") == 5
    for name in ("Priya", "李明", "Austin", "Jean-Luc O'Brien"):
        story = teller.retell(plain, about=f"saw {name}")
        assert story.sentences[0] == f"{name} saw the wave."
    for name in ("Zoë", "प्रिया", "O\N{RIGHT SINGLE QUOTATION MARK}Brien", "St. Louis"):
        included = teller.retell(plain, include=f"{name}@2")
        assert name in included.sentences[1]
        assert not prose.mentions(included.text, names.STAND_INS)


@pytest.mark.slow
def test_a_mended_story_keeps_its_title_its_voice_and_its_names(teller):
    story = teller.tell(photos_of(BEACH), "lively", about="saw 李明")
    mended = teller.retell(story, redo=[4], typed={2: "Zoë & I saw ½ a shell"})
    assert mended.sentences[:3] == [story.sentences[0], "Zoë & I saw ½ a shell", story.sentences[2]]
    assert mended.sentences[3] != story.sentences[3]
    assert (mended.title, mended.persona, mended.about) == ("The wave", "lively", "saw 李明")


@pytest.mark.slow
def test_the_writer_reads_the_occasion_unless_it_has_a_note_or_that_is_excluded(teller, monkeypatch):
    notes = []
    drafts = Pipeline._drafts

    def noting(self, requests, *others):
        notes.extend(request.options.about for request in requests)
        return drafts(self, requests, *others)

    monkeypatch.setattr(Pipeline, "_drafts", noting)
    monkeypatch.setattr(Occasions, "guess", lambda self, *_: self.names[1])
    story = teller.tell(photos_of(BEACH))
    assert story.occasion == "we noticed"
    assert "we noticed" in report.story_page(story)
    teller.retell(story, about="saw Priya")
    teller.retell(story, exclude="noticed")
    assert notes == ["we noticed", "saw Priya", ""]


@pytest.mark.slow
def test_a_long_story_has_one_title_and_its_note_once(teller):
    story = teller.tell(photos_of([*BEACH, "boat", "wave"]), about="saw Priya")
    assert (story.title, len(story.sentences), story.text.count("Priya")) == ("The wave", 7, 1)


@pytest.mark.slow
def test_a_caption_seeds_the_graph_and_is_what_the_writer_follows(teller, monkeypatch):
    farm = ["goat", "barn", "horse", "fence", "apple"]
    monkeypatch.setattr(Captioner, "__call__", lambda _self, _photos: [f"The {thing}." for thing in farm])
    story = teller.tell(photos_of(BEACH))
    assert sum(thing in passage for thing, passage in zip(farm, story.sentences, strict=True)) >= 3
    assert [tags[0] for tags in story.tags] == farm
    assert "goat" not in teller.retell(story, exclude="goat").tags[0]


@pytest.mark.slow
def test_the_commands_show_the_title_the_captions_and_the_voices(trained, album, capsys):
    model = f"--model={trained / 'run/model'}"
    assert run(["tell", *map(str, album), model, "--about=saw Priya", "--json"]) == 0
    story = json.loads(capsys.readouterr().out)
    assert (len(story["captions"]), bool(story["title"])) == (5, True)
    assert run(["voices", model]) == 0
    assert capsys.readouterr().out.splitlines()[0] == "lively   Is thrilled by all of it."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"about": None}, "must be a text"),
        ({"about": "Ana " * 60}, "at most 200"),
        ({"about": "a stupid day"}, "never uses"),
        ({"about": "saw Priya", "exclude": "priya"}, "is excluded"),
        ({"about": "Al, Bo, Cy, Di, Ed, Fi, Gus, Hal, Ivo"}, "at most 8 names"),
    ],
)
def test_a_note_that_cannot_come_into_a_story_is_refused(teller, keywords, message):
    with pytest.raises(UserError, match=message):
        teller.tell(photos_of(BEACH), **keywords)


def test_a_caption_loses_its_tail_but_not_its_list():
    assert main_clause("A man, woman and child sit, one with a cup, and", 5) == "A man, woman and child sit"
    assert main_clause("A man, woman and child hold 1,000 cups.", 5) == "A man, woman and child hold 1,000 cups."


def test_a_model_that_learned_no_notes_refuses_one(model, album):
    with pytest.raises(UserError, match="trained with notes"):
        Storyteller.load(model).tell(album, about="Priya's 40th")


@pytest.mark.slow
def test_a_caption_avoids_banned_words_and_does_not_depend_on_its_batch(small_captioner):
    photos = photos_of(smoke.THINGS[:7])
    config = CaptionerConfig(base=small_captioner, banned=(), max_tokens=40)
    captions = Captioner(config, "float32")(photos)
    assert Captioner(config, "float32")(photos[-1:]) == captions[-1:]
    word = next(word for word in smoke.THINGS if f" {word}" in " ".join(captions))
    config.banned = (f" {word}",)
    assert f" {word}" not in " ".join(f".{caption}" for caption in Captioner(config, "float32")(photos))


@pytest.mark.slow
def test_noise_lets_the_seed_change_a_beam_search_and_gives_each_sample_its_own(model, album):
    plain = Storyteller.load(model, method="beam")
    assert plain.tell(album, seed=1).text == plain.tell(album, seed=2).text
    noisy = Storyteller.load(model, method="beam", beam_noise=5.0)
    first = noisy.tell(album, seed=1)
    assert noisy.tell(album, seed=1).text == first.text != noisy.tell(album, seed=2).text
    samples = noisy.tell_samples(album, 3, seed=1)
    assert samples[0].text == first.text
    assert len({story.sentences[0] for story in samples}) > 1
