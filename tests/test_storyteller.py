import dataclasses
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from vst_jax import Inspector, Storyteller, UserError
from vst_jax.pipeline import Pipeline, Task
from vst_jax.training import smoke
from vst_jax.types.options import Options

THINGS = ["goat", "barn", "apple", "horse", "fence"]


@pytest.fixture(scope="module")
def teller(model):
    return Storyteller.load(model)


def photos_of(things):
    random = np.random.default_rng(1)
    return [smoke.photo(thing, random) for thing in things]


def test_new_photos_get_a_story_about_each(teller):
    story = teller.tell(photos_of(THINGS))
    for thing, passage, concepts in zip(THINGS, story.sentences, story.concepts, strict=True):
        assert thing in passage
        assert thing in concepts
    assert [len(tags) for tags in story.tags] == [3] * 5
    assert all(re.fullmatch(r"[A-Z][^\[\]]*\w\.", passage) for passage in story.sentences)
    assert story.text == " ".join(story.sentences)


def test_the_maps_explain_the_plan(teller):
    story = teller.tell(photos_of(THINGS))
    maps, best = story.maps, story.maps.cliques[0]
    np.testing.assert_allclose(maps.m_c, maps.m_c.T, atol=1e-6)
    assert maps.m_c[np.ix_(best, best)][np.triu_indices(len(best), 1)].min() >= maps.tau
    assert all(word in story.concepts[photo] for photo, word in map(maps.node, best))


def test_paths_a_folder_images_and_arrays_agree(teller, album, tmp_path):
    for path in album:
        shutil.copy(path, tmp_path)
    arrays = [np.asarray(Image.open(path)) for path in album]
    forms = [album, list(map(str, album)), tmp_path, list(map(Image.fromarray, arrays)), arrays, np.stack(arrays)]
    assert {story.text for story in teller.tell_many(forms)} == {teller.tell(album).text}


def test_a_seed_gives_its_story_again_and_samples_differ(model, album):
    teller = Storyteller.load(model, temperature=3.0, top_p=1.0)
    assert teller.tell(album, seed=1) == teller.tell(album, seed=1) != teller.tell(album, seed=2)
    assert len({story.text for story in teller.tell_samples(album, 3)}) == 3


@pytest.mark.parametrize("count", [1, 3, 7, 12])
def test_any_album_gets_a_passage_a_photo(teller, count):
    story = teller.tell(photos_of((THINGS * 3)[:count]))
    assert len(story.sentences) == len(story.concepts) == len(story.tags) == count
    assert all(story.sentences)
    assert count <= 5 or sum(len(maps.candidates) for maps in story.maps) == count


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"photos": []}, "1 to 50 photos"),
        ({"photos": ["absent.jpg"]}, "absent.jpg: No such file"),
        ({"photos": [np.zeros((3, 8, 8))]}, "channels last"),
        ({"persona": "lively"}, "without personas"),
        ({"seed": -1}, "seed"),
        ({"seed": None}, "the seed is None; it should be a valid integer"),
        ({"seed": 1.5}, "the seed is 1.5; it should be a valid integer"),
        ({"seed": "1"}, "the seed is '1'; it should be a number"),
        ({"photos": None}, "not NoneType"),
        ({"photos": [None]}, "not NoneType"),
        ({"persona": 3}, "name of one voice"),
        ({"include": None}, "include: takes words"),
        ({"exclude": ["dog", None]}, "exclude: takes words"),
        ({"strength": "2"}, "strength is '2'; it should be a number"),
        ({"persna": "lively"}, "no keyword 'persna'; the nearest is 'persona'"),
    ],
)
def test_mistakes_name_their_cause(teller, album, arguments, message):
    with pytest.raises(UserError, match=message):
        teller.tell(**{"photos": album} | arguments)


def test_the_other_calls_name_a_misspelt_keyword_or_a_none(teller, model, album):
    story = teller.tell(album)
    for call, message in [
        (lambda: Storyteller.load(model, temprature=1.0), "nearest is 'temperature'"),
        (lambda: Storyteller.load(model, top_p=None), "top_p is None"),
        (lambda: Storyteller.load(model, beams=2.5), "beams is 2.5; it should be a valid integer"),
        (lambda: Storyteller.load(3), "not int"),
        (lambda: teller.tell_many(None), "a list of albums"),
        (lambda: teller.tell_many([album], exclud="a"), "nearest is 'exclude'"),
        (lambda: teller.tell_samples(album, None), "samples is None"),
        (lambda: teller.retell(None), "not NoneType"),
        (lambda: teller.retell(story, tau="1"), "tau is '1'; it should be a number"),
        (lambda: teller.retell(story, plan=[None] * 5), "plan: takes words"),
        (lambda: teller.retell(story, sed=1), "nearest is 'seed'"),
    ]:
        with pytest.raises(UserError, match=message):
            call()


def test_a_model_folder_holds_no_pickle_and_says_what_is_wrong_with_it(model, tmp_path):
    assert {path.suffix for path in model.rglob("*") if path.is_file()} == {".json", ".md", ".safetensors", ".txt"}
    copy = shutil.copytree(model, tmp_path / "model")
    for name, message in [("writer.txt", "should list"), ("selector.safetensors", "missing or damaged")]:
        (copy / name).unlink()
        with pytest.raises(UserError, match=f"{name}: {message}"):
            Storyteller.load(copy)
    (copy / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="format version 99"):
        Storyteller.load(copy)


@pytest.mark.slow
def test_several_samples_differ_under_greedy_decoding_too(model, album):
    teller = Storyteller.load(model, method="greedy")
    stories = teller.tell_samples(album, 3)
    assert stories[0].text == teller.tell(album).text
    assert len({story.text for story in stories}) == 3


def test_an_excluded_word_leaves_the_plan_of_a_selector_that_ignores_the_candidates(model, album):
    teller = Storyteller.load(model, selector="frequency")
    story = teller.tell(album)
    word = next(word for words in story.concepts for word in words if word in smoke.THINGS)
    assert not any(word in words for words in teller.retell(story, exclude=word).concepts)


def test_a_story_with_no_known_tag_gets_an_empty_plan_and_does_not_stop_its_batch(model, prepared):
    pipeline = Pipeline.load(model)
    example = prepared.split("val")[0]
    window = example.window
    untagged = pipeline.lexicon.window(
        window.features, window.roles, np.full_like(window.tags, -1), pipeline.recipe.data
    )
    empty, usual = pipeline.select([Task(untagged, Options()), Task(window, Options())])
    assert empty.concepts == [[]] * 5
    assert all(usual.concepts)
    with pytest.raises(UserError, match="none of their tags"):
        Inspector.load(model).maps(dataclasses.replace(example, window=untagged))
