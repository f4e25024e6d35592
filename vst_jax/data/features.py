"""A feature for each photo of a corpus: from its file, from its captions, or from a `.npy` file of the user's."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from vst_jax.concepts.tagger import centred, unit
from vst_jax.data.cache import cached_embeddings
from vst_jax.data.embedders import BertEmbedder, PhotoEmbedder, TextEmbedder
from vst_jax.errors import UserError
from vst_jax.storage.files import file_identity

Vectors = dict[str, np.ndarray]


def embed_texts(embedder: TextEmbedder | BertEmbedder, texts: Iterable[str]) -> Vectors:
    model, items = embedder.model, {text: text for text in texts}
    return cached_embeddings(model.folder, model.module.dtype, "texts", items, str, str, embedder)


def embed_captions(embedder: TextEmbedder, captions: Mapping[str, Sequence[str]]) -> Vectors:
    """The mean of each photo's captions."""
    vectors = embed_texts(embedder, (text for texts in captions.values() for text in texts))
    return {photo: unit(np.stack([vectors[text] for text in texts])).mean(axis=0) for photo, texts in captions.items()}


def embed_files(embedder: PhotoEmbedder, files: Mapping[str, Path]) -> Vectors:
    """Files that do not decode are logged and left out: VIST has about forty."""

    def pixels(path: Path) -> np.ndarray | None:
        try:
            return embedder.preprocessor.pixels(path)
        except UserError as error:
            logging.getLogger(__name__).warning("%s", error)
            return None

    files = {photo: path for photo, path in files.items() if path.is_file() or pixels(path) is not None}
    folder, dtype = embedder.model.folder, embedder.model.module.dtype
    return cached_embeddings(folder, dtype, "photos", files, file_identity, pixels, embedder.embed_pixels)


def read_arrays(files: Mapping[str, Path]) -> Vectors:
    """Precomputed features, one vector a file."""
    vectors: Vectors = {}
    for photo, path in files.items():
        try:
            vector = np.load(path, allow_pickle=False).astype(np.float32).squeeze()
        except (OSError, ValueError, EOFError) as error:
            raise UserError(f"{path}: not an array of numbers in NumPy's .npy format") from error
        expected = next(iter(vectors.values()), vector).shape
        if vector.ndim != 1 or vector.shape != expected:
            raise UserError(f"{path}: has shape {vector.shape}; features must be vectors, all of one length")
        if not np.isfinite(vector).all() or not vector.any():
            raise UserError(f"{path}: holds NaN, infinity or only zeros")
        vectors[photo] = vector
    return vectors


def mean_direction(vectors: Collection[np.ndarray]) -> np.ndarray:
    return sum(map(unit, vectors), np.zeros(1)).astype(np.float32) / len(vectors)


def likely_mean(photos: Vectors, captions: Vectors, mean_caption: np.ndarray) -> np.ndarray:
    """The mean of unseen photos whose captions have that mean, by regression on these photos and their captions.

    The mean of other photos would leave in every feature what sets the unseen ones apart, and all would be tagged so.
    """
    seen, said = (unit(np.stack([vectors[photo] for photo in captions])) for vectors in (photos, captions))
    spread = said - said.mean(axis=0)
    slope = (seen * spread).sum() / max((spread * spread).sum(), 1e-12)
    return seen.mean(axis=0) + slope * (mean_caption - said.mean(axis=0))


def centre_all(vectors: Vectors, centre: np.ndarray) -> Vectors:
    """Changes `vectors` itself, since a copy would double the largest thing in memory."""
    for photo, vector in vectors.items():
        vectors[photo] = centred(vector, centre)
    return vectors
