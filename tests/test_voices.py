"""What the `default` recipe adds to the papers, on the generated corpus: voices, ranking, steering and fine-tuning."""

import dataclasses
import json
import re

import numpy as np
import pytest

from tests.chat import WORDS
from tests.test_storyteller import THINGS, photos_of
from vst_jax import Inspector, Storyteller, UserError, recipes
from vst_jax.cli.main import run
from vst_jax.components.augmentation import shortened
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import RankingConfig, Schedule
from vst_jax.data import own_stories
from vst_jax.data.corpus import Sources
from vst_jax.data.prepare import prepare
from vst_jax.formats.model_folder import STARTER, ModelFolder
from vst_jax.generation import generate
from vst_jax.pipeline import Pipeline
from vst_jax.storytelling.choosing import freshest
from vst_jax.storytelling.ranking import Ranker, Scored
from vst_jax.text.lemmas import concepts_in
from vst_jax.training import smoke
from vst_jax.training.train import train
from vst_jax.types.windows import Role, split_album


@pytest.fixture(scope="module")
def voiced(data, chat, model, tmp_path_factory):
    root = tmp_path_factory.mktemp("voiced")
    recipe = smoke.prepare(recipes.load("smoke"), data)
    recipe.generated_corpus = False
    recipe.sample_stories = 0
    recipe.data.image_chat = True
    recipe.selector.start_from = str(model / "selector.safetensors")
    recipe.selector.schedule.epochs = 0.0
    recipe.writer.voices = True
    recipe.writer.planned = 0.5
    recipe.writer.preset_examples = 40
    recipe.writer.projection_schedule.epochs = 0.0
    recipe.writer.schedule = Schedule(6.0, 16, 4e-3, validate_every=6.0)
    recipe.decoding.candidates = 4
    recipe.decoding.plan_boost = 0.5
    prepare(recipe.data, Sources(data / "generated/vist", image_chat=chat), root)
    return train(recipe, root, root)


@pytest.fixture(scope="module")
def teller(voiced):
    return Storyteller.load(voiced)


@pytest.mark.slow
def test_a_voice_brings_its_words_by_its_strength_and_none_at_zero(teller):
    photos = photos_of(["wave", "shell", "crab", "towel", "wave"])
    assert teller.personas[:7] == [*WORDS, "bland", "calm"]
    plain = teller.tell(photos)
    assert (plain.persona, "shell" in plain.sentences[1], "tower" in plain.text) == (None, True, False)
    assert teller.tell(photos, "lively", strength=0).text == plain.text
    for name in ("lively", "Energetic (Full of Life)"):
        assert "tower" in teller.tell(photos, name, strength=3).text


@pytest.mark.slow
def test_words_can_be_put_in_and_kept_out(teller, voiced, album, capsys):
    story = teller.tell(photos_of(THINGS), include="museum@4, kite", exclude=["Barns", "barn"])
    assert ("museum" in story.sentences[3], story.concepts[3][0], "kite" in story.text) == (True, "museum", True)
    assert "barn" not in str([story.text, story.tags, story.concepts, story.maps.candidates])
    assert run(["tell", *map(str, album), f"--model={voiced}", "--include=goat@1", "--include=barn@2", "--json"]) == 0
    assert [words[0] for words in json.loads(capsys.readouterr().out)["concepts"][:2]] == ["goat", "barn"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": "goat@9"}, "goat@9 names no photo"),
        ({"include": "goat", "exclude": "goat"}, "is excluded"),
        ({"include": "the goat", "exclude": "goat"}, "is excluded"),
        ({"include": "<b>"}, "not a word"),
        ({"include": "zyzzyva"}, "cannot spell"),
        ({"include": "goat@1 barn@1 kite@1 boat@1"}, "no room for 'boat'"),
        ({"strength": 1.0}, "needs a persona"),
    ],
)
def test_an_option_that_cannot_be_met_says_why(teller, album, options, message):
    with pytest.raises(UserError, match=message):
        teller.tell(album, **options)


@pytest.mark.slow
def test_a_phrase_stays_whole_and_the_inspector_explains_the_plan_that_was_told(teller, voiced):
    photos = photos_of(THINGS)
    story = teller.tell(photos, include="the  kite@2, boat", exclude="The Horse, fence")
    assert "the kite" in story.sentences[1].lower()
    assert story.concepts[1][0] == "the kite"
    assert "the horse" in teller.tell(photos).text
    assert not re.search("the horse|fence", story.text, re.IGNORECASE)
    assert Inspector.load(voiced).maps(story).candidates == story.maps.candidates


@pytest.mark.slow
def test_a_story_that_cannot_hold_its_included_words_is_not_returned(voiced, album):
    pipeline = Pipeline.load(voiced)
    pipeline.folder.recipe.writer.max_tokens = 12
    with pytest.raises(UserError, match="lacked an included word"):
        Storyteller(pipeline).tell(album, include="the goat and the barn and the kite@5")


@pytest.mark.slow
def test_a_long_album_opens_once_and_closes_once(teller):
    story = teller.tell(photos_of(THINGS + THINGS[:3]))
    assert ["went" in text for text in story.sentences] == [True] + [False] * 7
    assert ["ended" in text for text in story.sentences] == [False] * 7 + [True]


@pytest.mark.parametrize("photos", [1, 2, 5, 6, 11, 50])
def test_windows_hold_every_photo_once_and_are_even(photos):
    spans = split_album(range(photos))
    assert [place for span in spans for place in span.places] == list(range(photos))
    sizes = [len(span.places) for span in spans]
    assert max(sizes) <= min(5, min(sizes) + 1)


def test_a_shortened_story_keeps_each_photo_with_its_passage_and_role(prepared):
    sizes = set()
    for seed, whole in enumerate(prepared.split("train")[:50]):
        cut = shortened(whole, 1.0, np.random.default_rng(seed))
        sizes.add(len(cut.window))
        places = [whole.passages.index(passage) for passage in cut.passages]
        np.testing.assert_array_equal(cut.window.features, whole.window.features[places])
        roles = whole.window.roles[places].tolist() if len(places) > 1 else [Role.ALONE]
        assert cut.window.roles.tolist() == roles
    assert sizes == {1, 2, 3, 4}


def default_ranker(lexicon):
    """Returns a ranker with the default weights, whatever the bundled model's are."""
    return Ranker(lexicon, dataclasses.replace(recipes.load("default"), ranking=RankingConfig()))


def test_ranking_prefers_agreement_and_drops_repeats_and_made_up_words(prepared):
    no_fits = np.zeros((1, len(prepared.lexicon.words)))
    usual = "We went to the beach and saw the {}."
    drafts = [[usual.format(thing)] for thing in ("boat", "boat", "boat and the boat", "boatle", "crab")]
    scores = default_ranker(prepared.lexicon).scores(drafts, no_fits, {})
    assert (np.argmin(scores), np.argmax(scores)) == (3, 0)
    assert scores[2] < scores[0] > scores[4]
    scored = [Scored(draft, score) for draft, score in zip(drafts, scores, strict=True)]
    assert freshest(scored, drafts[0], RankingConfig()).passages != drafts[0]


def test_ranking_prefers_what_the_selector_expects_and_the_person_in_the_photo():
    lexicon = Lexicon.from_part(ModelFolder.load(STARTER).parts["lexicon"])
    ranker = default_ranker(lexicon)
    no_fits = np.zeros((1, len(lexicon.words)))
    for likely in ("boat", "train"):
        scores = ranker.scores([["We saw a boat."], ["We saw a train."]], no_fits, {likely: 0.5})
        assert np.argmax(scores) == (likely == "train")
    for shown in ("man", "woman"):
        fits = 3.0 * (np.array([lexicon.words]) == shown)
        scores = ranker.scores([["He smiled."], ["She smiled."]], fits, {})
        assert np.argmax(scores) == (shown == "woman")
    assert concepts_in("singing, playing and growing") == ["sing", "play", "grow"]


def test_a_placeholder_is_no_concept():
    lexicon = Lexicon.from_part(ModelFolder.load(STARTER).parts["lexicon"])
    assert lexicon.decode(lexicon.concepts_of("[female] saw a male lion with [male] .")) == ["male", "lion"]


@pytest.mark.parametrize(("backbone", "has_fits"), [({}, True), ({"backbone": "another"}, False)])
def test_only_siglips_features_are_held_to_the_tags_whatever_their_width(
    model, prepared, monkeypatch, backbone, has_fits
):
    pipeline = Pipeline.load(model, candidates=2)
    pipeline.folder.fingerprints |= backbone
    data = dataclasses.replace(prepared, fingerprints=prepared.fingerprints | backbone)
    real_scores = Ranker.scores
    any_fits = []

    def recording_scores(self, drafts, fits, chances):
        any_fits.append(fits.any())
        return real_scores(self, drafts, fits, chances)

    monkeypatch.setattr(Ranker, "scores", recording_scores)
    generate(pipeline, data, "test")
    assert set(any_fits) == {has_fits}


@pytest.mark.slow
def test_a_model_is_fine_tuned_on_a_users_own_stories(voiced, tmp_path, capsys):
    random, lines = np.random.default_rng(0), []
    (tmp_path / "my photos").mkdir()
    for number in range(60):
        things = random.choice(smoke.THINGS, 1 + number % 7)
        names = [f"my photos/{number}-{place}.png" for place in range(len(things))]
        for name, thing in zip(names, things, strict=True):
            smoke.photo(thing, random).save(tmp_path / name)
        lines.append(json.dumps({"photos": names, "sentences": [f"We saw the {thing}z" for thing in things]}))
    (tmp_path / "mine.jsonl").write_text("\n".join([*lines, '{"photos": ["gone.png"], "sentences": ["Gone."]}']))
    common = [f"--config=finetune:{voiced}", f"--data={tmp_path}/data"]
    assert run(["prepare", *common, f"--stories={tmp_path}/mine.jsonl"]) == 0
    assert "1 missing" in capsys.readouterr().out
    quick = [
        "--config.writer.schedule.epochs=12",
        "--config.writer.schedule.learning_rate=4e-3",
        "--config.writer.feature_noise=0.1",
    ]
    assert (
        run(["train", *common, f"--workdir={tmp_path}/run", *quick, "--config.writer.schedule.validate_every=12"]) == 0
    )
    teller = Storyteller.load(tmp_path / "run/model")
    told = teller.tell(photos_of(THINGS)).sentences
    assert sum(text == f"We saw the {thing}z." for text, thing in zip(told, THINGS, strict=True)) >= 3
    assert "lively" in teller.personas


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"photos": ["a"]}, "story 2 must have sentences"),
        ({"photos": ["a"], "sentences": ["x", "y"]}, "story 2 has 1 photos and 2 sentences"),
        ({"photos": ["a"], "sentences": ["x"], "split": "dev"}, "story 2 has split 'dev'"),
    ],
)
def test_a_bad_story_is_named(tmp_path, row, message):
    (tmp_path / "s.jsonl").write_text(f'{{"photos": ["a"], "sentences": ["x"]}}\n{json.dumps(row)}\n')
    with pytest.raises(UserError, match=rf"s\.jsonl: {message}"):
        own_stories.read(tmp_path / "s.jsonl")
