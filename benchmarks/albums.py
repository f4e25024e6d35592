"""Makes up albums, as windows of the bundled model and as photo files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from vst_jax.concepts import tagger
from vst_jax.config import WINDOW
from vst_jax.pipeline import Pipeline, Task
from vst_jax.types.options import Options
from vst_jax.types.windows import Window, split_album

_SAMPLES = ("astronaut.png", "rocket.jpg", "motorcycle_left.png", "coffee.png", "chelsea.png", "hubble_deep_field.jpg")
_NEAR_WORDS = 40  # An album's photos are drawn from this many of its theme's nearest words.
_GRAIN = 12  # A pixel's noise is below this.


def windows(model: Pipeline, stories: int) -> list[Window]:
    """Returns a given number of windows of five photos.

    Each photo is the embedding of its album's theme word plus that of a word near it, so no base model is needed.
    """
    lexicon = model.lexicon
    config = model.recipe.data
    vectors = lexicon.embeddings
    rng = np.random.default_rng(0)
    themes = rng.choice(len(vectors), stories, p=lexicon.tag_counts / lexicon.tag_counts.sum())
    nearest = np.argsort(-vectors[themes] @ vectors.T)[:, :_NEAR_WORDS]
    subjects = rng.permuted(nearest, axis=1)[:, :WINDOW]
    albums = tagger.unit(vectors[themes, None] + vectors[subjects])
    (span,) = split_album(range(WINDOW))
    return [lexicon.window(features, span.roles, lexicon.tag(features, config), config) for features in albums]


def tasks(windows: Sequence[Window]) -> list[Task]:
    """Returns the task of telling each window with the seed 0, and no other option."""
    return [Task(window, Options(seed=window.derive_seed(0))) for window in windows]


def touch(files: Iterable[str]) -> None:
    """Makes photo files pass for new ones, or telling them again would take their features from the cache."""
    for file in files:
        Path(file).touch()


def photo_files(folder: str, count: int, size: tuple[int, int]) -> list[str]:
    """Writes JPEG files of parts of scikit-image's sample photos, and returns their paths.

    They have a sensor's grain, which is what makes such files large.

    Args:
        folder: The folder to write to.
        count: The number of files.
        size: Their width and height in pixels.
    """
    # These are imported here, since the benchmarks for a GPU must run without either.
    import skimage.data
    from PIL import Image

    width, height = size
    rng = np.random.default_rng(0)
    grain = rng.integers(0, _GRAIN, (height, width, 3), np.uint8)
    paths = [f"{folder}/{number}.jpg" for number in range(count)]
    for path in paths:
        with Image.open(Path(*skimage.data.__path__, rng.choice(_SAMPLES))) as photo:
            box = tuple(np.tile(photo.size, 2) * rng.uniform([0, 0, 0.7, 0.7], [0.3, 0.3, 1, 1]))
            pixels = np.asarray(photo.convert("RGB").resize(size, Image.Resampling.BILINEAR, box))
        Image.fromarray(np.minimum(pixels, 255 - _GRAIN) + grain).save(path, quality=92)
    return paths
