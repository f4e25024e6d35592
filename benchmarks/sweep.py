"""Times the rest of the product at batch 1, 8 and 128, on short and long input.

Each row has the milliseconds that a story takes, beside those at batch 1.
"""

import argparse
import functools
import timeit
from collections.abc import Callable, Iterator

import jax
import numpy as np

from benchmarks import albums, shapes
from benchmarks.timing import Row
from vst_jax import recipes
from vst_jax.components import Environment
from vst_jax.config import WINDOW
from vst_jax.evaluation import protocols
from vst_jax.evaluation.layouts import Told
from vst_jax.formats.model_folder import STARTER
from vst_jax.pipeline import Pipeline, Task
from vst_jax.selectors.base import make_selector
from vst_jax.storytelling.ranking import Ranker
from vst_jax.types.drafts import Request
from vst_jax.types.options import Options
from vst_jax.types.trees import Params
from vst_jax.types.windows import Window
from vst_jax.writers.base import make_writer

SIZES = (1, 8, 128)
_REFERENCES = 5  # Each album has this many, as in VIST.
_PASSAGE_WORDS = 12


def _random_params(component: shapes.StoryComponent) -> Params:
    return component.init(jax.random.key(0), shapes.inputs(component, 1))


class _Cases:
    """The work that is timed. Each public method takes a number of stories, and the number of photos in each."""

    def __init__(self) -> None:
        self._model = Pipeline.load(STARTER)
        self._words = self._model.lexicon.words
        self._all_windows = albums.windows(self._model, SIZES[-1])
        text_shape = (SIZES[-1], 1 + _REFERENCES, WINDOW * _PASSAGE_WORDS)
        self._texts = np.random.default_rng(0).choice(self._words[::10], text_shape)

        # SSM and the RNN have random weights, and so run to their full length.
        environment = Environment(recipes.load("ssm_rnn:slice"), self._model.lexicon, "float32")
        self._ssm = make_selector(environment)
        self._ssm_weights = self._ssm.planning_weights(_random_params(self._ssm))
        self._rnn = make_writer(environment, self._words)
        self._rnn_weights = environment.devices.replicate(self._rnn.decoding_weights(_random_params(self._rnn)))

    def _windows(self, stories: int, photos: int) -> list[Window]:
        return [window.take(range(photos)) for window in self._all_windows[:stories]]

    def _tasks(self, stories: int, photos: int) -> list[Task]:
        """Returns tasks whose candidates are found anew, since that is part of the bundled model's work."""
        config = self._model.recipe.data
        windows = [
            self._model.lexicon.window(window.features, window.roles.tolist(), window.tags, config)
            for window in self._windows(stories, photos)
        ]
        return albums.tasks(windows)

    def mcsm_plans(self, stories: int, photos: int) -> None:
        """Goes from tags to plans with the bundled model."""
        self._model.select(self._tasks(stories, photos))

    def ssm_plans(self, stories: int, photos: int) -> None:
        """Goes from candidates to plans with SSM."""
        self._ssm.select(self._ssm_weights, self._windows(stories, photos), [0] * stories)

    def rnn_stories(self, stories: int, photos: int) -> None:
        """Goes from plans of three concepts a photo to stories with the RNN."""
        concepts = [self._words[:3]] * photos
        requests = [Request(window, concepts, Options()) for window in self._windows(stories, photos)]
        self._rnn.write(self._rnn_weights, requests)

    def evaluate(self, stories: int, photos: int) -> None:
        """Scores stories of random words against references of the same kind, by all metrics but METEOR."""
        predictions = []
        references = []
        for album in range(stories):
            texts = [" ".join(words[: photos * _PASSAGE_WORDS]) + "." for words in self._texts[album]]
            predictions.append(Told(str(album), texts[0]))
            references += [Told(str(album), text) for text in texts[1:]]
        protocols.evaluate(predictions, references, with_meteor=False)

    def generate(self, stories: int, photos: int) -> None:
        """Goes from tags to ranked drafts with the bundled model."""
        ranker = Ranker(self._model.lexicon, self._model.recipe)
        for drafts in self._model.run(self._tasks(stories, photos)):
            ranker.rank(drafts, drafts.window.features)


def _milliseconds_a_story(work: Callable[[int, int], None], stories: int, photos: int, repeats: int) -> float:
    _warm_up, *seconds = timeit.repeat(functools.partial(work, stories, photos), number=1, repeat=1 + repeats)
    return 1000 * float(np.median(seconds)) / stories


def run(options: argparse.Namespace) -> Iterator[Row]:
    """Yields a row for each kind of work, number of photos and batch size."""
    cases = _Cases()
    works = {
        "MCSM plans": cases.mcsm_plans,
        "SSM plans": cases.ssm_plans,
        "RNN stories": cases.rnn_stories,
        "evaluate": cases.evaluate,
    }
    if not options.random_weights:
        works["generate"] = cases.generate
    for name, work in works.items():
        for photos in (2, WINDOW):
            milliseconds = {}
            for size in SIZES:
                milliseconds[size] = _milliseconds_a_story(work, size, photos, options.repeats)
                case = f"{name}, {photos} photos, batch {size}, ms a story"
                yield Row(case, milliseconds[size], milliseconds[1], "batch 1", milliseconds[1] / milliseconds[size])
