import contextlib
import dataclasses
import json
import shutil
import sqlite3

import numpy as np
import pytest

from tests.conftest import DATA
from vst_jax import UserError
from vst_jax.concepts.tagger import whitening
from vst_jax.data import features, vist
from vst_jax.data.cache import cached_embeddings
from vst_jax.data.corpus import Corpus, Sources
from vst_jax.data.embedders import PhotoEmbedder
from vst_jax.data.prepare import prepare
from vst_jax.parallel.devices import one_device
from vst_jax.storage.files import write_json
from vst_jax.text.lemmas import concepts_in
from vst_jax.training import smoke
from vst_jax.training.workdir import open_workdir


@pytest.fixture
def corpus(data, tmp_path):
    return shutil.copytree(data / "generated/vist", tmp_path / "vist")


def caption(root, split):
    rows = [
        [{"photo_flickr_id": photo, "text": text}]
        for story in vist.read_stories(root, split)
        for photo, text in zip(story.photo_ids, story.sentences, strict=True)
    ]
    write_json(root / f"dii/{split}.description-in-isolation.json", {"annotations": rows})


def test_examples_hold_their_story(prepared, data):
    stories = vist.read_stories(data / "generated/vist", "test")
    for example, story in zip(prepared.split("test"), stories, strict=True):
        assert (tuple(example.photo_ids), tuple(example.tokenised)) == (story.photo_ids, story.sentences)
        np.testing.assert_allclose(np.linalg.norm(example.window.features, axis=1), 1, atol=1e-5)
        np.testing.assert_array_equal(example.window.candidates[:, :3], example.window.tags)
        for candidates, gold, text in zip(example.window.candidates, example.gold, story.sentences, strict=True):
            words = prepared.lexicon.decode(candidates)
            assert set(prepared.lexicon.decode(candidates[gold])) == set(words) & set(concepts_in(text))


def test_captions_stand_in_only_where_allowed_and_all_is_counted(recipe, corpus, tmp_path):
    for split in ("train", "val", "test"):
        caption(corpus, split)
        (corpus / f"images/{split}/{split}0-1.png").unlink()
    (corpus / "images/train/train1-0.png").write_bytes(b"not a photo")
    (corpus / "images/train/a/b").mkdir(parents=True)
    (corpus / "images/train/train2-0.png").rename(corpus / "images/train/a/b/train2-0.PNG")
    prepared = prepare(recipe.data, Sources(corpus), tmp_path / "data")
    assert {split: list(counts.values()) for split, counts in prepared.report.items()} == {
        "train": [384, 0, 1918, 2, 0, 1],
        "val": [8, 0, 39, 1, 0, 0],
        "test": [7, 1, 39, 0, 1, 0],
    }
    first = prepared.split("val")[0]
    assert first.is_caption.tolist() == [False, True, False, False, False]
    assert np.linalg.norm(first.window.features[1]) == pytest.approx(1, abs=1e-5)


def test_nothing_is_learned_from_val_or_test(recipe, prepared, corpus, tmp_path):
    random = np.random.default_rng(0)
    for split in ("val", "test"):
        path = vist.stories_file(corpus, split)
        path.write_text(path.read_text().replace("noticed", "juggled"))
        for photo in (corpus / "images" / split).iterdir():
            smoke.photo("goat", random).save(photo)
    lexicon = prepare(recipe.data, Sources(corpus), tmp_path / "data").lexicon
    assert lexicon.words == prepared.lexicon.words
    np.testing.assert_equal(lexicon.to_part().arrays, prepared.lexicon.to_part().arrays)


def test_a_further_folder_adds_its_training_stories_but_none_that_is_known_or_held_out(recipe, corpus, tmp_path):
    more = tmp_path / "more"
    shutil.copytree(corpus / "images/test", more / "images")
    for photo in (more / "images").glob("test0-*"):
        photo.rename(photo.with_name(photo.name.replace("test0", "new")))
    new = [f"new-{place}" for place in range(5)]
    known = vist.read_stories(corpus, "train")[0]
    stories = {"added": new, "val0": new, "leaks": [*new[:4], "test1-0"], "known": known.photo_ids}
    rows = [
        {"story_id": name, "album_id": name, "photo_flickr_id": photo, "worker_arranged_photo_order": at, "text": text}
        for name, photos in stories.items()
        for at, (photo, text) in enumerate(zip(photos, known.sentences, strict=True))
    ]
    write_json(vist.stories_file(more, "train"), {"annotations": rows})
    both = Corpus(Sources(corpus, more_vist=[more]), recipe.data, one_device())
    assert [story.story_id for story in both.usable("train")[0][384:]] == ["added"]


def test_a_notice_saved_under_many_ids_is_counted_as_missing(recipe, corpus, tmp_path):
    for album in range(4):
        smoke.photo("goat", np.random.default_rng(0)).save(corpus / f"images/train/train{album}-2.png")
    counts = prepare(recipe.data, Sources(corpus), tmp_path / "data").report["train"]
    assert (counts["stories_left_out"], counts["photos_missing"]) == (4, 4)


@pytest.mark.slow
def test_a_run_resumes_on_a_copy_of_its_data_but_not_on_other_features(recipe, prepared, corpus, tmp_path):
    def claim_after_changing(photo):
        smoke.photo("goat", np.random.default_rng(0)).save(corpus / f"images/{photo}.png")
        workdir.claim(recipe, prepare(recipe.data, Sources(corpus), tmp_path / "data"))

    with open_workdir(tmp_path / "run") as workdir:
        workdir.claim(recipe, prepared)
        claim_after_changing("test/test0-0")
        with pytest.raises(UserError, match="holds a run on other data"):
            claim_after_changing("train/train0-0")


def test_cached_embeddings_follow_the_preprocessor_and_the_tokenizer_and_outlive_damage(data, tmp_path, monkeypatch):
    monkeypatch.setenv("VST_JAX_CACHE", str(tmp_path))
    base, computed = shutil.copytree(data / "generated/siglip", tmp_path / "siglip"), []

    def count():
        def embed(texts):
            computed.extend(texts)
            return np.ones((1, 4), np.float32)

        assert cached_embeddings(base, "float32", "texts", {"a": "a"}, str, str, embed)["a"].tolist() == [1] * 4
        return len(computed)

    assert (count(), count()) == (1, 1)
    with contextlib.closing(sqlite3.connect(*tmp_path.glob("embeddings/*"))) as database, database:
        database.execute("UPDATE vectors SET vector = zeroblob(16)")
    assert (count(), count()) == (2, 2)
    for expected, name in enumerate(("preprocessor_config.json", "tokenizer.json"), 3):
        (base / name).write_text("{}")
        assert count() == expected


def test_a_tags_vector_moves_to_its_photos_and_a_training_photo_is_tagged_without_its_own(recipe, corpus, tmp_path):
    """The tiny SigLIP has random weights, so only what is learned from the captions can make tags right."""
    caption(corpus, "train")
    path = corpus / "dii/train.description-in-isolation.json"
    lone = [[{"photo_flickr_id": "train0-0", "text": "a zebra"}]] * 50
    write_json(path, {"annotations": json.loads(path.read_text())["annotations"] + lone})
    config = dataclasses.replace(recipe.data, tag_examples=1.0, tag_min_count=1, tag_prior=0.0)
    prepared = prepare(config, Sources(corpus), tmp_path / "data")
    lexicon, first = prepared.lexicon, prepared.split("train")[0]
    right = [
        text.split()[-2] in lexicon.decode(tags)
        for example in prepared.split("val")
        for text, tags in zip(example.tokenised, example.window.tags, strict=True)
    ]
    assert np.mean(right) > 0.9
    assert "zebra" in lexicon.decode(lexicon.tag(first.window.features, config)[0])
    assert "zebra" not in lexicon.decode(first.window.tags[0])


def test_the_mean_of_unseen_photos_is_found_from_their_captions():
    """Photos are their content plus a modality's own direction; the known ones are of other things than the unseen."""
    random, axes = np.random.default_rng(0), np.eye(64)
    known, unseen = (random.normal(0, 0.05, (400, 64)) + side * 0.15 * axes[2] for side in (-1, 1))
    photos, captions = dict(enumerate(axes[0] + known / 2)), dict(enumerate(axes[1] + known))
    truth = features.mean_direction(axes[0] + unseen / 2)
    found = features.likely_mean(photos, captions, features.mean_direction(axes[1] + unseen))
    assert np.linalg.norm(found - truth) < 0.25 * np.linalg.norm(features.mean_direction(photos.values()) - truth)


@pytest.mark.slow
def test_the_mean_photo_follows_the_captions_of_the_given_photos(recipe, corpus, tmp_path):
    caption(corpus, "train")
    others, path = shutil.copytree(corpus / "images/train", tmp_path / "others"), tmp_path / "captions.json"
    given = dict(list(vist.read_captions(corpus, "train").items())[:100])
    sources = Sources(corpus, centre_photos=others, centre_captions=path)

    def centre(sources):
        return Corpus(sources, recipe.data, one_device()).siglip.centre

    write_json(path, {f"{photo}.png": texts for photo, texts in given.items()})
    assert not np.allclose(centre(sources), centre(Sources(corpus, centre_photos=others)), atol=1e-6)
    write_json(path, dict(list(given.items())[:3]))
    with pytest.raises(UserError, match="has captions for 3 of --centre_photos"):
        centre(sources)
    with pytest.raises(UserError, match="--centre_captions needs --centre_photos"):
        prepare(recipe.data, Sources(corpus, centre_captions=path), tmp_path)


def test_a_whitened_mean_tells_a_word_from_what_merely_goes_with_it():
    random = np.random.default_rng(0)
    photos = random.normal(0, 0.1, (4000, 64)).astype(np.float32)
    photos[:, 0] *= 6  # The scene, which varies most.
    shown = photos[:, 1] + 0.05 * photos[:, 0] > 0.15
    mean = photos[shown].mean(axis=0)
    plain, whitened = (shown[np.argsort(-photos @ x)[: shown.sum()]].mean() for x in (mean, mean @ whitening(photos)))
    assert whitened > 1.5 * plain


@pytest.mark.slow
def test_a_second_run_embeds_only_what_changed(recipe, corpus, tmp_path, monkeypatch):
    prepare(recipe.data, Sources(corpus), tmp_path / "data")
    shutil.copy(corpus / "images/train/train0-0.png", corpus / "images/train/train5-0.png")
    sizes, embed = [], PhotoEmbedder.embed_pixels
    monkeypatch.setattr(PhotoEmbedder, "embed_pixels", lambda self, x: sizes.append(len(x)) or embed(self, x))
    stories = prepare(recipe.data, Sources(corpus), tmp_path / "data").split("train")
    assert sizes == [1]
    np.testing.assert_allclose(stories[5].window.features[0], stories[0].window.features[0], atol=1e-4)


@pytest.mark.slow
def test_a_resnet_gives_the_features_while_siglip_tags(recipe, prepared, corpus, tmp_path):
    resnet = shutil.copytree(DATA / "resnet", tmp_path / "resnet")
    scaling = {"size": 16, "crop_pct": 0.875, "resample": 3, "image_mean": [0.5] * 3, "image_std": [0.2] * 3}
    write_json(resnet / "preprocessor_config.json", scaling)
    caption(corpus, "train")
    (corpus / "images/train/train9-0.png").unlink()
    ours = prepare(dataclasses.replace(recipe.data, backbone=str(resnet)), Sources(corpus), tmp_path / "data")
    assert ours.report["train"]["stories_left_out"] == 1  # Captions stand in for SigLIP alone.
    assert ours.split("val")[0].window.features.shape == (5, 16)
    assert ours.takes_photos


def test_the_peers_features_and_tags_need_no_photos(recipe, corpus, tmp_path):
    tags, random = {}, np.random.default_rng(0)
    for photo in (corpus / "images").rglob("*.png"):
        np.save(photo.with_suffix(".npy"), random.random(12))
        tags[photo.stem] = ["Boats", "no person"]
        photo.unlink()
    del tags["val0-0"]
    (tmp_path / "tags.json").write_text(json.dumps(tags))
    sources = Sources(corpus, features=corpus / "images", tags=tmp_path / "tags.json")
    prepared = prepare(recipe.data, sources, tmp_path / "data")
    assert (prepared.report["val"]["stories"], prepared.takes_photos) == (7, False)
    example = prepared.split("test")[0]
    assert (example.window.features.shape, prepared.lexicon.decode(example.window.tags[0])) == (
        (5, 12),
        ["boat", "person"],
    )

    for bad, message in [(np.zeros(12), "only zeros"), (np.ones(5), "shape"), (np.array([{}]), "not an array")]:
        np.save(corpus / "images/val/val1-0.npy", bad)
        with pytest.raises(UserError, match=rf"val1-0\.npy: .*{message}"):
            prepare(recipe.data, sources, tmp_path / "data")
    assert len(prepared.split("test")) == 8  # A failed run leaves the earlier data whole.


def test_mistakes_are_refused_before_the_work(recipe, data, corpus, tmp_path):
    with pytest.raises(UserError, match="needs ConceptNet"):
        prepare(dataclasses.replace(recipe.data, conceptnet=True), Sources(corpus), tmp_path)
    with pytest.raises(UserError, match=r"another recipe .data\.tags was 3 and is now 4"):
        prepare(dataclasses.replace(recipe.data, tags=4), Sources(corpus), data)
    with pytest.raises(UserError, match="--photos nowhere: no such"):
        prepare(recipe.data, Sources(corpus, photos="nowhere"), tmp_path)
