"""Makes each photo's feature from its file, from its captions, or from a `.npy` file of the user's."""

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
_MIN_VARIATION = 1e-12  # This keeps a regression from dividing by zero.
_log = logging.getLogger(__name__)


def embed_texts(embedder: TextEmbedder | BertEmbedder, texts: Iterable[str]) -> Vectors:
    """Returns the embedding of each text, by that text."""
    return cached_embeddings(
        model=embedder.model.folder,
        dtype=embedder.model.module.dtype,
        kind="texts",
        items={text: text for text in texts},
        identify=str,
        load=str,
        embed=embedder,
    )


def embed_captions(embedder: TextEmbedder, captions: Mapping[str, Sequence[str]]) -> Vectors:
    """Returns the mean of the unit vectors of each photo's captions."""
    vectors = embed_texts(embedder, (text for texts in captions.values() for text in texts))
    return {photo: _unit_rows(vectors, texts).mean(axis=0) for photo, texts in captions.items()}


def _unit_rows(vectors: Vectors, names: Iterable[str]) -> np.ndarray:
    """Returns the named vectors, scaled to unit length, as the rows of a matrix."""
    return unit(np.stack([vectors[name] for name in names]))


def embed_files(embedder: PhotoEmbedder, files: Mapping[str, Path]) -> Vectors:
    """Returns the embedding of each photo. Files that do not decode are logged and left out: VIST has about forty."""

    def pixels(path: Path) -> np.ndarray | None:
        try:
            return embedder.preprocessor.pixels(path)
        except UserError as error:
            _log.warning("%s", error)
            return None

    # A missing file has no identity to look up in the cache. Trying its pixels logs what is wrong with it.
    present = {photo: path for photo, path in files.items() if path.is_file() or pixels(path) is not None}
    return cached_embeddings(
        model=embedder.model.folder,
        dtype=embedder.model.module.dtype,
        kind="photos",
        items=present,
        identify=file_identity,
        load=pixels,
        embed=embedder.embed_pixels,
    )


def read_arrays(files: Mapping[str, Path]) -> Vectors:
    """Reads precomputed features, one vector a file."""
    vectors: Vectors = {}
    for photo, path in files.items():
        try:
            vector = np.load(path, allow_pickle=False).astype(np.float32).squeeze()
        except (OSError, ValueError, EOFError) as error:
            raise UserError(f"{path}: not an array of numbers in NumPy's .npy format") from error
        first_vector = next(iter(vectors.values()), vector)
        if vector.ndim != 1 or vector.shape != first_vector.shape:
            raise UserError(f"{path}: has shape {vector.shape}; features must be vectors, all of one length")
        if not np.isfinite(vector).all() or not vector.any():
            raise UserError(f"{path}: holds NaN, infinity or only zeros")
        vectors[photo] = vector
    return vectors


def mean_direction(vectors: Collection[np.ndarray]) -> np.ndarray:
    """Returns the mean of the vectors, each scaled to unit length."""
    total = sum(map(unit, vectors), start=np.zeros(1, np.float64))
    return total.astype(np.float32) / len(vectors)


def likely_mean(photos: Vectors, captions: Vectors, mean_caption: np.ndarray) -> np.ndarray:
    """Estimates the mean of unseen photos from their `mean_caption`, by regression on these photos and captions.

    The mean of other photos would leave in every feature what sets the unseen ones apart, and all would be tagged so.

    Args:
        photos: The embeddings of some photos.
        captions: The embedded captions of those photos that have any, by the same names.
        mean_caption: The mean direction of the unseen photos' captions.
    """
    photo_rows = _unit_rows(photos, captions.keys())
    caption_rows = _unit_rows(captions, captions.keys())
    caption_centre = caption_rows.mean(axis=0)
    deviations = caption_rows - caption_centre
    slope = (photo_rows * deviations).sum() / max((deviations * deviations).sum(), _MIN_VARIATION)
    return photo_rows.mean(axis=0) + slope * (mean_caption - caption_centre)


def centre_all(vectors: Vectors, centre: np.ndarray) -> Vectors:
    """Centres `vectors` in place and returns them, since a copy would double the largest thing in memory."""
    for photo, vector in vectors.items():
        vectors[photo] = centred(vector, centre)
    return vectors
