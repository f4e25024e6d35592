"""`prepare` and the input pipeline on made-up input of VIST's and ConceptNet's full size. The peer is our own limit."""

import argparse
import dataclasses
import gzip
import itertools
import string
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from benchmarks.timing import Row, in_new_process, within
from vst_jax import recipes
from vst_jax.config import WINDOW, DataConfig, Recipe, plain
from vst_jax.data import conceptnet, vist
from vst_jax.data.corpus import Sources
from vst_jax.data.dataset import Prepared
from vst_jax.data.prepare import prepare
from vst_jax.parallel.devices import one_device
from vst_jax.pipeline import component_classes
from vst_jax.storage.files import write_json
from vst_jax.training import smoke
from vst_jax.training.feed import Feed

STORIES, WIDTH, WORDS, ROWS = 50_000, 2048, 12_000, 34_000_000
_GIGABYTES, _STORIES_A_SECOND, _CONCEPTNET_SECONDS = 4.0, 3000, 180.0
_BLOCK = 340_000  # Rows. A tenth of ConceptNet joins two English terms.
_NOTES = (
    '{"dataset": "/d/wiktionary/en", "license": "cc:by-sa/4.0", "sources": [{"contributor": "/s/%d"}], "weight": 1.0}'
)


def _words(count: int) -> list[str]:
    letters = np.random.default_rng(0).choice(list(string.ascii_lowercase), (count, 7))
    return list(map("".join, letters.tolist()))


def _write_corpus(root: Path, stories: int) -> None:
    """As in VIST, an album has ten photos and five stories, and words follow Zipf's law."""
    random, words = np.random.default_rng(0), np.array(_words(WORDS))
    odds = 1 / np.arange(5, WORDS + 5)
    odds /= odds.sum()
    (root / "features").mkdir(parents=True)
    for photo in range(2 * stories):
        np.save(root / "features" / f"{photo}.npy", random.random(WIDTH, np.float32))
    write_json(root / "tags.json", dict(enumerate(random.choice(words, (2 * stories, 10), p=odds).tolist())))
    texts, rows = iter(random.choice(words, (stories * WINDOW, 5), p=odds).tolist()), []
    for story, order in itertools.product(range(stories), range(WINDOW)):
        text = "the {} and the {} had a {} of {} with {} .".format(*next(texts))
        ids = {"story_id": story, "album_id": story // 5, "photo_flickr_id": story // 5 * 10 + story % 2 * 5 + order}
        rows.append([ids | {"worker_arranged_photo_order": order, "text": text, "original_text": text.capitalize()}])
    write_json(vist.stories_file(root, "train"), {"annotations": rows})


def _write_conceptnet(path: Path) -> None:
    random, terms = np.random.default_rng(0), np.array(_words(1_500_000))

    def block(language: str) -> bytes:
        ranks = (len(terms) ** random.random((_BLOCK, 2)) - 1).astype(int)
        ranks[::2, 0] = random.integers(len(terms), size=_BLOCK // 2)
        pairs = ((f"/c/{language}/{start}/n", f"/c/en/{end}") for start, end in terms[ranks].tolist())
        rows = (f"/a/[/r/RelatedTo/,{a}/,{b}/]\t/r/RelatedTo\t{a}\t{b}\t{_NOTES % len(a)}\n" for a, b in pairs)
        return gzip.compress("".join(rows).encode(), 1)

    foreign = block("fr")
    with path.open("wb") as file:
        file.writelines(foreign if number % 10 else block("en") for number in range(ROWS // _BLOCK))


def _read_conceptnet(path: Path) -> None:
    conceptnet.read_edges(path, {word: index for index, word in enumerate(_words(WORDS))})


def _prepare(config: DataConfig, root: Path) -> None:
    prepare(config, Sources(root, features=root / "features", tags=root / "tags.json"), root)


def _feed(recipe: Recipe, root: Path) -> list[float]:
    """Stories a second for the selector and for the writer, in batches of 128 on the device, over an epoch."""
    prepared, rates = Prepared.open(root), []
    for kind in component_classes(recipe):
        component, examples = kind(recipe, prepared.lexicon, recipe.dtype), prepared.split("train")
        component.words = component.learn_words(examples)
        with Feed(component, examples).training(one_device(), 128, 0, 0, len(examples) // 128) as stream:
            next(stream)
            start = time.perf_counter()
            rates.append(
                sum(len(jax.block_until_ready(rows)["real"]) for rows in stream) / (time.perf_counter() - start)
            )
    return rates


def run(options: argparse.Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        # Only the words' embeddings come from the small SigLIP; BART's tokenizer is the real one, if it can be had.
        tiny, recipe = smoke.prepare(recipes.load("smoke"), Path(scratch, "tiny")), plain(recipes.load("default"))
        recipe.data = dataclasses.replace(recipe.data, backbone=tiny.data.siglip, siglip=tiny.data.siglip)
        if options.random_weights:
            recipe.writer.base = tiny.writer.base
        seconds = []
        for stories in (STORIES // 4, STORIES):
            _write_corpus(root := Path(scratch, str(stories)), stories)
            _, took, peak = in_new_process(_prepare, recipe.data, root)
            seconds.append(took)
            size = sum(path.stat().st_size for path in (root / "prepared").rglob("*")) / 1e9
            yield within(f"prepare {stories} stories ({size:.1f} GB in {took:.0f} s), peak GB", peak, _GIGABYTES)
        yield Row(
            "prepare, seconds for four times the stories",
            seconds[1],
            4 * seconds[0],
            "linear",
            4 * seconds[0] / seconds[1],
        )
        rates, _, peak = in_new_process(_feed, recipe, root)
        yield within("input pipeline, peak GB", peak, _GIGABYTES)
        for name, rate in zip(("selector", "writer"), rates, strict=True):
            yield within(f"input pipeline, {name}, ms a story", 1000 / rate, 1000 / _STORIES_A_SECOND)
        _write_conceptnet(path := Path(scratch, "assertions.csv.gz"))
        _, took, peak = in_new_process(_read_conceptnet, path)
        yield within(f"ConceptNet, {ROWS} rows, seconds", took, _CONCEPTNET_SECONDS)
        yield within("ConceptNet, peak GB", peak, _GIGABYTES)
