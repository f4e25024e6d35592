"""The bundled model. Tests never download, so those that need its base models skip until `make demo` has run."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import skimage.data

from vst_jax import Storyteller, UserError, recipes
from vst_jax.backbones.hub import locate
from vst_jax.cli.main import run
from vst_jax.config.settings import differences
from vst_jax.formats.model_folder import STARTER, ModelFolder
from vst_jax.text import names, prose


def sample_photos(*names):
    return [Path(*skimage.data.__path__, name) for name in names]


def load_bundled(name, **decoding):
    recipe = ModelFolder.load(name).recipe
    try:
        for base in filter(None, (recipe.writer.base, recipe.data.siglip, recipe.captioner.base)):
            locate(base)
    except UserError:
        pytest.skip("the base models are not cached; `make demo` fetches them")
    return Storyteller.load(name, **decoding)


@pytest.fixture(scope="module")
def teller():
    return load_bundled("fast")


def test_it_is_the_starter_recipes_model_within_20_mb_and_without_conceptnet():
    recipe = ModelFolder.load(STARTER).recipe
    recipe.writer.start_from = ""  # `make starter` gives this.
    assert not differences(recipe, recipes.load("starter"), resumables=True)
    assert not recipe.data.conceptnet
    assert sum(path.stat().st_size for path in STARTER.iterdir()) <= 20_000_000


def test_fast_is_default_without_its_captioner_unless_a_model_folder_has_that_name(model, tmp_path, monkeypatch):
    changes = differences(ModelFolder.load("default").recipe, ModelFolder.load("fast").recipe, resumables=True)
    assert re.fullmatch(r"config.captioner.base was '[^']*SmolVLM[^']*' and is now ''", changes)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model, "fast")
    assert ModelFolder.load("fast").recipe.generated_corpus


@pytest.mark.slow
def test_it_sees_what_is_in_real_photos_and_writes_for_reading(teller):
    photos = sample_photos("rocket.jpg", "motorcycle_left.png", "coffee.png", "chelsea.png")
    stories = teller.tell_samples(photos, 4)
    for photo, words in [(1, {"motorcycle", "bike"}), (2, {"coffee"}), (3, {"cat"})]:
        assert words & set(stories[0].tags[photo])
        assert words & set(stories[0].concepts[photo])
    for story in stories:
        assert len(set(story.sentences)) == 4
        assert all(re.fullmatch(r"[A-Z\"][^\[\]<>]+\S[.!?][\"')]*", passage) for passage in story.sentences)
        assert re.fullmatch(r"[A-Z][\w' ]+", story.title)


@pytest.mark.slow
def test_default_captions_each_photo_that_shows_something():
    story = load_bundled("default").tell([*sample_photos("chelsea.png"), np.zeros((64, 64, 3), np.uint8)])
    assert ("cat" in story.captions[0], story.captions[1]) == (True, "")
    assert "cat" in story.sentences[0]


@pytest.mark.slow
def test_the_names_of_a_note_come_into_the_story_as_typed(teller):
    photos = sample_photos("motorcycle_left.png", "coffee.png", "chelsea.png")
    story = teller.tell(photos, about="a weekend with Priya and 李明 in São Paulo")
    assert all(name in story.text for name in ("Priya", "李明", "São Paulo"))
    assert not prose.mentions(story.text, names.STAND_INS)


@pytest.mark.slow
def test_words_of_several_tokens_names_and_phrases_are_put_in_and_kept_out_whole(teller):
    photos = sample_photos("astronaut.png", "motorcycle_left.png", "coffee.png")
    story = teller.tell(photos, include="location@1, New York@2, John@3", exclude="ASTRONAUTS, a cup")
    for passage, phrase in zip(story.sentences, ("location", "New York", "John"), strict=True):
        assert re.search(rf"\b{phrase}\b.*[.!?]$", passage)
        assert len(passage.split()) < 20
    assert not re.search(r"astronaut|\ba cup\b", story.text, re.IGNORECASE)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
def test_a_notebook_is_stored_without_outputs(path):
    """`make notebooks` runs them."""
    assert not any(cell.get("outputs") for cell in json.loads(path.read_text("utf-8"))["cells"])


STOPS = ("one", "two", "three", "four", "five")


def tuned_share(folder, subjects, stories, new_albums):
    """Tunes on stories of one fixed form, as it comes, and returns the share of new passages that have that form."""
    rng = np.random.default_rng(0)
    with (folder / "stories.jsonl").open("w") as file:
        for _ in range(stories):
            photos = rng.permutation(list(subjects))[:5]
            sentences = [f"Stop {stop}: {subjects[photo]}. Noted!" for stop, photo in zip(STOPS, photos, strict=True)]
            print(json.dumps({"photos": list(map(str, photos)), "sentences": sentences}), file=file)
    common = ["--config=finetune", f"--data={folder}/data"]
    assert run(["prepare", *common, f"--stories={folder}/stories.jsonl"]) == 0
    assert run(["train", *common, f"--workdir={folder}/run"]) == 0
    told = Storyteller.load(folder / "run/model").tell_many(new_albums)
    print(*told, sep="\n")
    passages = [pair for story in told for pair in zip(STOPS, story.sentences, strict=True)]
    return np.mean([bool(re.fullmatch(rf"Stop {stop}: [\w ]+\. Noted!", passage)) for stop, passage in passages])


@pytest.mark.slow
@pytest.mark.usefixtures("teller")
def test_tuning_learns_the_form_of_25_stories_as_it_comes(tmp_path):
    names = {"chelsea.png": "cat", "coffee.png": "coffee", "rocket.jpg": "rocket", "moon.png": "moon"}
    names |= {"astronaut.png": "astronaut", "motorcycle_left.png": "motorcycle", "coins.png": "coins"}
    subjects = dict(zip(sample_photos(*names), (f"the {word}" for word in names.values()), strict=True))
    assert tuned_share(tmp_path, subjects, 25, [Path(__file__).parents[1] / "examples/hike"]) == 1
