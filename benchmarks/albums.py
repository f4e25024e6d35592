"""Made-up input: albums as the bundled model's features, and as photo files."""

from pathlib import Path

import numpy as np

from vst_jax.concepts import tagger
from vst_jax.config import WINDOW
from vst_jax.data import batches
from vst_jax.parallel.devices import Batch
from vst_jax.pipeline import Pipeline

_SAMPLES = ("astronaut.png", "rocket.jpg", "motorcycle_left.png", "coffee.png", "chelsea.png", "hubble_deep_field.jpg")


def features(model: Pipeline, stories: int) -> Batch:
    """Each photo is its album's theme word plus a word near that, so no base model is needed."""
    lexicon, data, random = model.lexicon, model.model.recipe.data, np.random.default_rng(0)
    vectors = lexicon.embeddings
    themes = random.choice(len(vectors), stories, p=lexicon.tag_counts / lexicon.tag_counts.sum())
    near = random.permuted(np.argsort(-vectors[themes] @ vectors.T)[:, :40], axis=1)[:, :WINDOW]
    photos = tagger.unit(vectors[themes, None] + vectors[near])
    tags = np.stack([lexicon.tag(own, data) for own in photos])
    roles = np.tile(np.array(batches.windows(WINDOW)[0][1], np.int32), (stories, 1))
    return model.with_candidates({"features": photos, "tags": tags, "roles": roles, "photo_mask": roles >= 0})


def photo_files(folder: str, count: int, size: tuple[int, int]) -> list[str]:
    """JPEG files of parts of scikit-image's sample photos, with a sensor's grain, which is what makes them large."""
    import skimage.data  # Here, since the benchmarks for a GPU must run without either.
    from PIL import Image

    random, paths = np.random.default_rng(0), [f"{folder}/{number}.jpg" for number in range(count)]
    grain = random.integers(0, 12, (*size[::-1], 3), np.uint8)
    for path in paths:
        with Image.open(Path(*skimage.data.__path__, random.choice(_SAMPLES))) as photo:
            box = tuple(np.tile(photo.size, 2) * random.uniform([0, 0, 0.7, 0.7], [0.3, 0.3, 1, 1]))
            pixels = np.asarray(photo.convert("RGB").resize(size, Image.Resampling.BILINEAR, box))
        Image.fromarray(np.minimum(pixels, 243) + grain).save(path, quality=92)
    return paths
