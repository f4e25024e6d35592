"""The bundled model. Tests never download, so those that need its base models skip until `make demo` has run."""

import json
import re
from pathlib import Path

import pytest
import skimage.data

from vst_jax import Storyteller, UserError, recipes
from vst_jax.backbones.hub import locate
from vst_jax.config.settings import differences
from vst_jax.formats.model_folder import STARTER, ModelFolder


@pytest.fixture(scope="module")
def teller():
    recipe = recipes.load("default")
    try:
        locate(recipe.writer.base), locate(recipe.data.siglip)
    except UserError:
        pytest.skip("the base models are not cached; `make demo` fetches them")
    return Storyteller.load()


def test_it_is_the_default_recipes_model_within_20_mb_and_without_conceptnet():
    recipe = ModelFolder.load(STARTER).recipe
    assert not differences(recipe, recipes.load("default"), resumables=True)
    assert not recipe.data.conceptnet
    assert sum(path.stat().st_size for path in STARTER.iterdir()) <= 20_000_000


@pytest.mark.slow
def test_it_sees_what_is_in_real_photos_and_writes_for_reading(teller):
    names = ["astronaut.png", "rocket.jpg", "motorcycle_left.png", "coffee.png", "chelsea.png"]
    stories = teller.tell_samples([Path(*skimage.data.__path__, name) for name in names], 4)
    for photo, words in [(0, {"astronaut"}), (2, {"motorcycle", "bike"}), (3, {"coffee"}), (4, {"cat"})]:
        assert words & set(stories[0].tags[photo])
        assert words & set(stories[0].concepts[photo])
    for story in stories:
        assert len(set(story.sentences)) == 5
        assert all(re.fullmatch(r"[A-Z\"][^\[\]<>]+\S[.!?][\"')]*", passage) for passage in story.sentences)
        assert not re.search(r"\b(location|organization)\b", story.text)


@pytest.mark.slow
def test_a_preset_with_refused_traits_is_told_as_its_allowed_trait_under_its_own_name(teller):
    story = teller.tell(Path(*skimage.data.__path__, "coffee.png"), "doubtful")
    assert (story.persona, story.text) == ("doubtful", teller.retell(story, "skeptical").text)


@pytest.mark.slow
def test_words_of_several_tokens_names_and_phrases_are_put_in_and_kept_out_whole(teller):
    photos = [Path(*skimage.data.__path__, name) for name in ("astronaut.png", "motorcycle_left.png", "coffee.png")]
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
