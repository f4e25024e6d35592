"""Runs `prepare` and the input pipeline on made-up input as large as VIST and ConceptNet, against our own limits."""

import argparse
import gzip
import itertools
import string
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from benchmarks.shapes import StoryComponent
from benchmarks.timing import Row, in_new_process, within
from vst_jax import recipes
from vst_jax.components import Environment
from vst_jax.config import WINDOW, DataConfig, Recipe
from vst_jax.config.settings import with_overrides
from vst_jax.data import conceptnet, vist
from vst_jax.data.corpus import Sources
from vst_jax.data.dataset import Prepared
from vst_jax.data.prepare import prepare
from vst_jax.parallel.devices import one_device
from vst_jax.selectors.base import make_selector
from vst_jax.storage.files import write_json
from vst_jax.training import smoke
from vst_jax.training.feed import Feed
from vst_jax.writers.base import make_writer

STORIES = 50_000
FEATURE_WIDTH = 2048
WORDS = 12_000
CONCEPTNET_ROWS = 34_000_000
_CONCEPTNET_TERMS = 1_500_000
_BLOCK = 340_000  # ConceptNet's rows are made this many at a time.
_BATCH_SIZE = 128
_NOTES = (
    '{"dataset": "/d/wiktionary/en", "license": "cc:by-sa/4.0", "sources": [{"contributor": "/s/%d"}], "weight": 1.0}'
)

_MAX_GIGABYTES = 4.0
_MIN_STORIES_A_SECOND = 3000
_MAX_CONCEPTNET_SECONDS = 180.0


def _words(count: int) -> list[str]:
    letters = np.random.default_rng(0).choice(list(string.ascii_lowercase), (count, 7))
    return ["".join(word) for word in letters.tolist()]


def _write_corpus(root: Path, stories: int) -> None:
    """Writes a training split with its features and tags.

    As in VIST, an album has ten photos and five stories, and words follow Zipf's law.
    """
    rng = np.random.default_rng(0)
    words = np.array(_words(WORDS))
    chances = 1 / np.arange(5, WORDS + 5)
    chances /= chances.sum()

    photos = 2 * stories
    (root / "features").mkdir(parents=True)
    for photo in range(photos):
        np.save(root / "features" / f"{photo}.npy", rng.random(FEATURE_WIDTH, np.float32))
    tags = rng.choice(words, (photos, 10), p=chances).tolist()
    write_json(root / "tags.json", dict(enumerate(tags)))

    passage_words = iter(rng.choice(words, (stories * WINDOW, 5), p=chances).tolist())
    annotations = []
    for story, order in itertools.product(range(stories), range(WINDOW)):
        album = story // 5
        text = "the {} and the {} had a {} of {} with {} .".format(*next(passage_words))
        annotation = {
            "story_id": story,
            "album_id": album,
            "photo_flickr_id": 10 * album + WINDOW * (story % 2) + order,
            "worker_arranged_photo_order": order,
            "text": text,
            "original_text": text.capitalize(),
        }
        annotations.append([annotation])
    write_json(vist.stories_file(root, "train"), {"annotations": annotations})


def _write_conceptnet(path: Path) -> None:
    """Writes gzipped assertions. As in ConceptNet, a tenth of them join two English terms."""
    rng = np.random.default_rng(0)
    terms = np.array(_words(_CONCEPTNET_TERMS))

    def block(language: str) -> bytes:
        ranks = (len(terms) ** rng.random((_BLOCK, 2)) - 1).astype(int)
        ranks[::2, 0] = rng.integers(len(terms), size=_BLOCK // 2)
        rows = []
        for start_term, end_term in terms[ranks].tolist():
            start = f"/c/{language}/{start_term}/n"
            end = f"/c/en/{end_term}"
            rows.append(f"/a/[/r/RelatedTo/,{start}/,{end}/]\t/r/RelatedTo\t{start}\t{end}\t{_NOTES % len(start)}\n")
        return gzip.compress("".join(rows).encode(), 1)

    foreign = block("fr")
    with path.open("wb") as file:
        for number in range(CONCEPTNET_ROWS // _BLOCK):
            file.write(foreign if number % 10 else block("en"))


def _read_conceptnet(path: Path) -> None:
    conceptnet.read_edges(path, {word: index for index, word in enumerate(_words(WORDS))})


def _recipe(folder: Path, random_weights: bool) -> Recipe:
    """Returns the bundled model's recipe, without what needs captions, Image-Chat or a trained selector."""
    tiny = smoke.prepare(recipes.load("smoke"), folder)
    # Only the words' embeddings come from the small SigLIP. BART's tokenizer is the real one, if it can be had.
    overrides = {
        "data.backbone": tiny.data.siglip,
        "data.siglip": tiny.data.siglip,
        "data.tag_examples": 0.0,
        "data.image_chat": False,
        "writer.voices": False,
        "writer.planned": 0.0,
    }
    if random_weights:
        overrides["writer.base"] = tiny.writer.base_model()
    return with_overrides(recipes.load("default"), overrides, "--config")


def _prepare(config: DataConfig, root: Path) -> None:
    prepare(config, Sources(root, features=root / "features", tags=root / "tags.json"), root)


def _feed_rates(recipe: Recipe, root: Path) -> dict[str, float]:
    """Returns the stories that reach the device in a second over an epoch, for the selector and for the writer."""
    prepared = Prepared.open(root)
    environment = Environment(recipe, prepared.lexicon, recipe.dtype)
    rates = {}
    components: dict[str, StoryComponent] = {"selector": make_selector(environment), "writer": make_writer(environment)}
    for role, component in components.items():
        examples = prepared.split("train")
        component.words = component.learn_words(examples)
        steps = len(examples) // _BATCH_SIZE
        with Feed(component, examples).training(one_device(), _BATCH_SIZE, seed=0, done=0, steps=steps) as batches:
            next(batches)
            start = time.perf_counter()
            stories = sum(len(jax.block_until_ready(batch).is_real) for batch in batches)
            rates[role] = stories / (time.perf_counter() - start)
    return rates


def run(options: argparse.Namespace) -> Iterator[Row]:
    """Yields the time and the memory of `prepare`, of the input pipeline, and of reading ConceptNet."""
    with tempfile.TemporaryDirectory() as scratch:
        recipe = _recipe(Path(scratch, "tiny"), options.random_weights)
        seconds = []
        for stories in (STORIES // 4, STORIES):
            root = Path(scratch, str(stories))
            _write_corpus(root, stories)
            preparing = in_new_process(_prepare, recipe.data, root)
            seconds.append(preparing.seconds)
            gigabytes = sum(path.stat().st_size for path in (root / "prepared").rglob("*")) / 1e9
            case = f"prepare {stories} stories ({gigabytes:.1f} GB in {preparing.seconds:.0f} s), peak GB"
            yield within(case, preparing.peak_gb, _MAX_GIGABYTES)
        quarter, whole = seconds
        yield Row("prepare, seconds for four times the stories", whole, 4 * quarter, "linear", 4 * quarter / whole)

        feeding = in_new_process(_feed_rates, recipe, root)
        yield within("input pipeline, peak GB", feeding.peak_gb, _MAX_GIGABYTES)
        for role, rate in feeding.result.items():
            yield within(f"input pipeline, {role}, ms a story", 1000 / rate, 1000 / _MIN_STORIES_A_SECOND)

        assertions = Path(scratch, "assertions.csv.gz")
        _write_conceptnet(assertions)
        reading = in_new_process(_read_conceptnet, assertions)
        yield within(f"ConceptNet, {CONCEPTNET_ROWS} rows, seconds", reading.seconds, _MAX_CONCEPTNET_SECONDS)
        yield within("ConceptNet, peak GB", reading.peak_gb, _MAX_GIGABYTES)
