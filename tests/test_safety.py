"""The allow-list of voices, the filter on finished stories, and blank photos. No test has a model write unfit text."""

import re

import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageDraw

from tests.conftest import DATA
from tests.test_storyteller import THINGS, photos_of
from vst_jax import Storyteller, UserError, recipes, report
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.formats.model_folder import STARTER, ModelFolder
from vst_jax.formats.parts import Part
from vst_jax.generation import generate
from vst_jax.inspection import Inspector
from vst_jax.personas import allow_list
from vst_jax.personas.table import PRESETS, Personas, Traits, plain_name
from vst_jax.photos.blank import shows_nothing
from vst_jax.pipeline import Pipeline
from vst_jax.storage.files import read_json
from vst_jax.storytelling.choosing import BLANK_PASSAGE
from vst_jax.text import safety
from vst_jax.text.lemmas import concepts_in
from vst_jax.text.lists import read_words
from vst_jax.training.voice_examples import voice_examples, voices_of
from vst_jax.types.examples import Utterance

UNFIT = "sensual provocative romantic passionate attractive cruel hateful morbid malicious barbaric scornful".split()
LISTED = sorted(read_words("guesses") | read_words("abuse") | read_words("unkind"))


@pytest.fixture(scope="module")
def starter():
    return ModelFolder.load(STARTER)


@pytest.fixture(scope="module")
def released_personas():
    """The table of the model that 0.1.0 came with, which learned from all of Image-Chat's traits."""
    return Personas.from_part(Part.load(DATA / "released_personas/personas.safetensors"))


def test_the_bundled_model_learned_from_no_utterance_and_has_only_allowed_voices(starter):
    personas = Personas.from_part(starter.parts["personas"])
    assert not starter.recipe.data.image_chat
    # These include the albums of any model that it started from, and each that knew Image-Chat had VIST's own.
    assert {album.partition("-")[0] for album in starter.trained_albums} == {"written"}
    assert allow_list.ALLOWED.issuperset(trait for traits in personas.traits for trait in traits)
    assert personas.offered == personas.names


def test_every_trait_of_image_chat_is_on_one_list(shared):
    groups = read_json(shared / "image_chat/personalities.json").values()
    assert sorted([*allow_list.ALLOWED, *allow_list.REFUSED]) == sorted(
        plain_name(name) for own in groups for name in own
    )


def test_a_stored_model_offers_only_the_allowed_voices_and_refuses_the_others_by_name(released_personas):
    personas = released_personas
    assert set(personas.offered) == allow_list.ALLOWED | set(PRESETS)
    assert allow_list.REFUSED.issuperset(UNFIT)
    for name in [*allow_list.REFUSED, " SENSUAL ", "Cruel (Mean)"]:
        with pytest.raises(UserError, match="is refused, since only voices that suit a family album"):
            personas.row(name)
    with pytest.raises(UserError, match="nearest") as misspelt:
        personas.row("sensuall")
    assert allow_list.REFUSED.isdisjoint(re.findall(r"[\w-]+", str(misspelt.value)))
    assert personas.names[personas.row("Witty")] == "witty"


def test_a_preset_that_learned_from_refused_traits_is_told_in_an_allowed_one(released_personas):
    earlier = released_personas
    traits = [name for name in earlier.names if name not in PRESETS] + ["patriotic"]
    now = voices_of(Traits(sorted(traits), np.ones(215, int), np.zeros((215, 0)), np.zeros(0)))
    assert (now.names, now.offered) == (earlier.names, earlier.offered)
    assert [now.names[row] for row in now.stand_ins] == now.names
    assert [earlier.names[row] for row in earlier.stand_ins] == ["confident", "skeptical", *earlier.names[2:]]


def test_a_trait_on_neither_list_is_refused_too():
    groups = {"calm": ["calm"], "novel": ["novel"], "patriotic": ["patriotic", "novel"]}
    personas = Personas(list(groups), list(groups.values()), np.zeros((3, 0)), np.zeros(0))
    assert personas.offered == ["calm"]
    with pytest.raises(UserError, match="is refused"):
        personas.row("novel")


def test_no_utterance_of_a_refused_trait_reaches_the_writer_even_through_a_preset(starter, released_personas):
    recipe = recipes.load("default")
    lexicon = Lexicon.from_part(starter.parts["lexicon"])
    traits = sorted(allow_list.ALLOWED | allow_list.REFUSED)
    trait_by_text = {f"We saw boat {number}.": trait for number, trait in enumerate(traits)}
    utterances = [Utterance(image="", trait=trait, text=text) for text, trait in trait_by_text.items()]
    examples = voice_examples(recipe, recipe.writer, lexicon, released_personas, utterances * 5)
    learned = {trait_by_text[text] for example in examples for text in example.passages}
    assert learned == allow_list.ALLOWED


@pytest.mark.slow
def test_a_concept_that_no_story_may_use_is_no_tag_and_no_candidate(model, monkeypatch):
    monkeypatch.setattr(safety, "WORDS", frozenset({"barn"}))
    story = Storyteller.load(model).tell(photos_of(THINGS))
    assert "barn" not in str([story.text, story.tags, story.concepts, story.maps.candidates])


def test_the_filter_knows_words_and_phrases_but_not_parts_of_words():
    assert safety.offends("An IRISH family.")
    assert safety.offends("A white man waved.")
    assert safety.offends("It was the worst-looking cake.")
    assert not safety.offends("A man in a black coat skilfully assembled the white tent.")
    assert concepts_in("an irish muslim family") == ["family"]


@pytest.mark.parametrize(
    ("ending", "plural_ending"), [("(s|x|ch|sh)$", r"\1es"), ("([^aeiou])y$", r"\1ies")], ids=["es", "ies"]
)
def test_the_filter_knows_plurals_that_do_not_just_add_an_s(ending, plural_ending):
    plurals = {re.sub(ending, plural_ending, word) for word in LISTED}.difference(LISTED)
    assert plurals
    assert [plural for plural in plurals if not safety.offends(plural)] == []


@pytest.mark.parametrize("form", ["'{}'", '"{}"', "‘{}’", "“{}”", "`` {} ''", "2{}", "{}2", "10{}24", "{}_2"])
def test_quotes_or_digits_do_not_hide_a_listed_word(form):
    assert not safety.offends(form.format("boat"))
    assert [word for word in LISTED if not safety.offends(form.format(word))] == []


@pytest.mark.parametrize(
    "decoding", [{"method": "greedy"}, {"method": "beam"}, {"method": "counted"}, {"method": "nucleus"}], ids=str
)
def test_a_story_that_fails_the_filter_is_written_again_under_every_method(model, decoding, monkeypatch):
    """The filter is made to refuse the harmless story that would be told."""
    teller, photos = Storyteller.load(model, **decoding), photos_of(THINGS)
    usual = teller.tell(photos).text
    monkeypatch.setattr(safety, "offends", lambda text: text == usual)
    again = teller.tell(photos)
    assert again.text != usual
    assert len(again.sentences) == 5
    assert teller.tell(photos) == again


@pytest.mark.slow
def test_generate_rewrites_only_the_stories_that_fail_and_none_is_returned_if_all_tries_do(
    model, prepared, monkeypatch
):
    pipeline = Pipeline.load(model, method="greedy")
    usual = [record["text"] for record in generate(pipeline, prepared, "test")]
    monkeypatch.setattr(safety, "offends", lambda text: text == usual[3])
    again = [record["text"] for record in generate(pipeline, prepared, "test")]
    assert [old != new for old, new in zip(usual, again, strict=True)] == [text == usual[3] for text in usual]
    monkeypatch.setattr(safety, "offends", lambda text: True)
    with pytest.raises(UserError, match="that no story may use"):
        generate(pipeline, prepared, "test")


def pocket_shot(level, glow, noise):
    y, x = np.mgrid[:900, :1200] / 1200
    light = level + glow * np.exp(-8 * ((x - 1) ** 2 + y**2))
    pixels = light[..., None] * [1, 0.4, 0.3] + np.random.default_rng(0).normal(0, noise, (900, 1200, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def test_blank_black_and_pocket_shots_show_nothing_and_dark_photos_do():
    moon = Image.new("RGB", (1200, 900))
    ImageDraw.Draw(moon).circle((300, 200), 8, "white")
    blank = [Image.new("RGB", (640, 480), colour) for colour in ("black", "white", "grey", "skyblue")]
    blank += [pocket_shot(12, 0, 12), pocket_shot(5, 180, 4), pocket_shot(120, 100, 4)]
    real = [Image.fromarray(photo) for photo in (skimage.data.rocket() // 5, skimage.data.chelsea() // 4)]
    found = [shows_nothing(np.asarray(image.resize((224, 224)))) for image in [*blank, moon, *real]]
    assert found == [True] * len(blank) + [False] * 3


def test_a_blank_photo_is_named_and_the_story_is_that_of_the_others(model):
    teller, photos, black = Storyteller.load(model), photos_of(THINGS), Image.new("RGB", (64, 48))
    story, plain = teller.tell([black, *photos[:2], black, *photos[2:]]), teller.tell(photos)
    assert story.sentences == [BLANK_PASSAGE, *plain.sentences[:2], BLANK_PASSAGE, *plain.sentences[2:]]
    assert (story.tags[3], story.concepts[3], story.concepts[4]) == ([], [], plain.concepts[2])
    assert Inspector.load(model).maps(story).candidates == story.maps.candidates
    assert set(re.findall(r'"photo": (\d)', report.story_page(story))) == set("23567")
    with pytest.raises(UserError, match="photo 4 shows nothing"):
        teller.retell(story, include="kite@4")
    nothing, after = teller.tell_many([[black], photos])
    assert (nothing.text, nothing.maps, after.text) == (BLANK_PASSAGE, None, plain.text)
    assert BLANK_PASSAGE in report.story_page(nothing)
