"""The rest of the product at batch 1, 8 and 128, on short and long input: milliseconds a story, beside batch 1's."""

import argparse
import functools
import timeit
from collections.abc import Callable, Iterator

import jax
import numpy as np

from benchmarks import albums, shapes
from benchmarks.timing import Row
from vst_jax import recipes
from vst_jax.config import WINDOW
from vst_jax.evaluation import protocols
from vst_jax.evaluation.layouts import Told
from vst_jax.formats.model_folder import STARTER
from vst_jax.parallel.devices import Batch
from vst_jax.pipeline import Pipeline
from vst_jax.selectors.ssm import SsmSelector
from vst_jax.writers.rnn import RnnStoryWriter

SIZES = (1, 8, 128)


def _first(batch: Batch, stories: int, photos: int) -> Batch:
    part = {name: rows[:stories].copy() for name, rows in batch.items()}
    part["photo_mask"][:, photos:], part["tags"][:, photos:], part["candidates"][:, photos:] = False, -1, -1
    return part


def _works(options: argparse.Namespace) -> dict[str, Callable[[int, int], object]]:
    """Each takes a number of stories and of photos. SSM and the RNN have random weights, and so run to full length."""
    model, paper = Pipeline.load(STARTER), recipes.load("ssm_rnn:slice")
    batch, words = albums.features(model, SIZES[-1]), model.lexicon.words
    ssm, rnn = SsmSelector(paper, model.lexicon, "float32"), RnnStoryWriter(paper, model.lexicon, "float32", words)
    params = [part.init(jax.random.key(0), shapes.inputs(part, 1)) for part in (ssm, rnn)]
    ssm_weights, rnn_weights = ssm.planning_weights(params[0]), rnn.devices.replicate(rnn.decoding_weights(params[1]))
    texts = np.random.default_rng(0).choice(words[::10], (SIZES[-1], 6, WINDOW * 12))

    def evaluate(stories: int, photos: int) -> object:
        told = [
            [Told(str(album), " ".join(text[: photos * 12]) + ".") for text in texts[album]] for album in range(stories)
        ]
        return protocols.evaluate([own[0] for own in told], [one for own in told for one in own[1:]], with_meteor=False)

    works: dict[str, Callable[[int, int], object]] = {
        "MCSM plans": lambda n, photos: model.plans(model.with_candidates(_first(batch, n, photos)), 0),
        "SSM plans": lambda n, photos: ssm.plans(ssm_weights, _first(batch, n, photos), [0] * n),
        "RNN stories": lambda n, photos: rnn.write(
            rnn_weights, _first(batch, n, photos), [[words[:3]] * photos] * n, [0] * n, 1, True
        ),
        "evaluate": evaluate,
    }
    if not options.random_weights:
        works["generate"] = lambda n, photos: list(model.run([_first(batch, n, photos)], 0))
    return works


def run(options: argparse.Namespace) -> Iterator[Row]:
    for name, work in _works(options).items():
        for photos in (2, WINDOW):
            each = []
            for size in SIZES:
                _, *seconds = timeit.repeat(functools.partial(work, size, photos), number=1, repeat=1 + options.repeats)
                each.append(1000 * float(np.median(seconds)) / size)
                case = f"{name}, {photos} photos, batch {size}, ms a story"
                yield Row(case, each[-1], each[0], "batch 1", each[0] / each[-1])
