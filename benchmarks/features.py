"""Times SigLIP's embeddings of 12-megapixel JPEG files and of captions, against transformers on PyTorch."""

import argparse
import tempfile
from collections.abc import Iterator

import numpy as np

from benchmarks import albums
from benchmarks.machine import DTYPES, machine
from benchmarks.timing import Row, compare, sides
from vst_jax.backbones import hub
from vst_jax.backbones.siglip import TowerConfig
from vst_jax.concepts.tagger import unit
from vst_jax.config import SIGLIP
from vst_jax.data.embedders import PhotoEmbedder, TextEmbedder
from vst_jax.formats.model_folder import STARTER, ModelFolder

PHOTOS = 20
CAPTIONS = 120


class Ours:
    """Our side of the benchmark, whose `photos` and `texts` are the embedders themselves."""

    def __init__(self, folder: str, dtype: str) -> None:
        self.photos = PhotoEmbedder(folder, dtype)
        self.texts = TextEmbedder(folder, dtype)


def _floors(dtype: str) -> dict[str, float]:
    """Returns the least seconds that the photos and the texts could take, counting the layers' matrices alone."""
    config = TowerConfig()
    layer_weights = config.hidden_size * (4 * config.hidden_size + 2 * config.intermediate_size)
    photo_weights = config.num_hidden_layers * layer_weights
    # Of a text's last layer, only the last token's output is needed.
    text_weights = photo_weights - layer_weights + 2 * config.hidden_size**2
    patches = PHOTOS * (config.image_size // config.patch_size) ** 2
    tokens = CAPTIONS * config.max_position_embeddings
    return {
        "photos": machine().floor(dtype, photo_weights, patches),
        "texts": machine().floor(dtype, text_weights, tokens),
    }


def run(options: argparse.Namespace) -> Iterator[Row]:
    """Yields a row for the photos and one for the captions in each type, once the sides have agreed on them."""
    words = ModelFolder.load(STARTER).parts["lexicon"].words
    captions = [" ".join(row) for row in np.random.default_rng(0).choice(words, (CAPTIONS, 10))]
    folder = str(hub.locate(SIGLIP))
    with tempfile.TemporaryDirectory() as scratch:
        files = albums.photo_files(scratch, PHOTOS, (4032, 3024))
        cases = [
            (f"{PHOTOS} JPEG files of 12 megapixels", "photos", files),
            (f"{CAPTIONS} captions", "texts", captions),
        ]
        for dtype in DTYPES:
            peer = ("transformers", "peers.siglip:Embedder", folder, dtype)
            with sides(("ours", "features:Ours", folder, dtype), peer) as contenders:
                floors = _floors(dtype)
                for case, method, inputs in cases:
                    our_vectors, peer_vectors = (unit(side(method, inputs[:2])) for side in contenders)
                    # A JPEG that is decoded at a smaller scale differs by a little.
                    np.testing.assert_array_less(0.99, (our_vectors * peer_vectors).sum(axis=1))
                    work = (method, inputs)
                    yield from compare(f"{case}, {dtype}", contenders, work, options.repeats, floors[method])
