"""SigLIP's embeddings of 12-megapixel JPEG files and of captions, against transformers on PyTorch."""

import argparse
import tempfile
from collections.abc import Iterator

import numpy as np

from benchmarks import albums
from benchmarks.machine import machine
from benchmarks.timing import Row, compare, sides
from vst_jax.backbones import hub
from vst_jax.backbones.siglip import TowerConfig
from vst_jax.concepts.tagger import unit
from vst_jax.config import DTYPES, SIGLIP
from vst_jax.data.embedders import PhotoEmbedder, TextEmbedder
from vst_jax.formats.model_folder import STARTER, ModelFolder

PHOTOS, CAPTIONS = 20, 120


class Ours:
    def __init__(self, folder: str, dtype: str) -> None:
        self.photos, self.texts = PhotoEmbedder(folder, dtype), TextEmbedder(folder, dtype)


def _floors(dtype: str) -> tuple[float, float]:
    """For the layers' matrices alone. Of a text's last layer, only the last token's output is needed."""
    shape = TowerConfig()
    layer, layers = shape.hidden_size * (4 * shape.hidden_size + 2 * shape.intermediate_size), shape.num_hidden_layers
    patches, tokens = PHOTOS * (shape.image_size // shape.patch_size) ** 2, CAPTIONS * shape.max_position_embeddings
    text_weights = (layers - 1) * layer + 2 * shape.hidden_size**2
    return machine().floor(dtype, layers * layer, patches), machine().floor(dtype, text_weights, tokens)


def run(options: argparse.Namespace) -> Iterator[Row]:
    words, folder = ModelFolder.load(STARTER).parts["lexicon"].words, str(hub.locate(SIGLIP))
    captions = list(map(" ".join, np.random.default_rng(0).choice(words, (CAPTIONS, 10))))
    with tempfile.TemporaryDirectory() as scratch:
        files = albums.photo_files(scratch, PHOTOS, (4032, 3024))
        for dtype in DTYPES:
            peer = ("transformers", "peers.siglip:Embedder", folder, dtype)
            with sides(("ours", "features:Ours", folder, dtype), peer) as both:
                cases = {
                    f"{PHOTOS} JPEG files of 12 megapixels": ("photos", files),
                    f"{CAPTIONS} captions": ("texts", captions),
                }
                for (case, work), floor in zip(cases.items(), _floors(dtype), strict=True):
                    ours, theirs = (unit(side(work[0], work[1][:2])) for side in both)
                    # A JPEG that is decoded at a smaller scale differs by a little.
                    np.testing.assert_array_less(0.99, (ours * theirs).sum(axis=1))
                    yield from compare(f"{case}, {dtype}", both, work, options.repeats, floor)
