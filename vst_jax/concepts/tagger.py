"""Seed concepts for a photo: the words nearest to it in SigLIP's space."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

PROMPT = "a photo of {}"
NOT_TAGS = frozenset({"background", "foreground", "image", "photo", "photograph", "pic", "picture"})  # True of any.
_SMOOTHING = 2.3  # Added to the variance along every direction, in units of the mean variance.


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def centred(vectors: Float[np.ndarray, "*batch width"], centre: Float[np.ndarray, " width"]) -> np.ndarray:
    """Removes what all photos, or all texts, have in common. What is left is comparable between the two."""
    return unit(unit(vectors) - centre)


def whitening(features: Float[np.ndarray, "photos width"]) -> Float[np.ndarray, "width width"]:
    """The inverse of their smoothed covariance. Times this, a word's mean photo is what tells it from other photos."""
    width = features.shape[1]
    return np.linalg.inv(features.T @ features / len(features) + _SMOOTHING / width * np.eye(width, dtype=np.float32))


def best_of(scores: Float[np.ndarray, "rows choices"], count: int) -> Int[np.ndarray, "rows count"]:
    """The places of each row's highest scores, highest first, without sorting the rest."""
    count = min(count, scores.shape[1])
    places = np.sort(np.argpartition(-scores, count - 1)[:, :count])
    return np.take_along_axis(places, np.argsort(-np.take_along_axis(scores, places, axis=1), kind="stable"), axis=1)


def standard_cosines(
    features: Float[np.ndarray, "photos width"], vectors: Float[np.ndarray, "words width"]
) -> np.ndarray:
    """Captions lie nearer to words than photos do; in units of their own spread, the two are alike."""
    cosines = features @ vectors.T
    return cosines / np.maximum(cosines.std(axis=1, keepdims=True), 1e-6)


def tag(
    features: Float[np.ndarray, "photos width"],
    vectors: Float[np.ndarray, "tags width"],
    counts: Int[np.ndarray, " words"],
    prior: float,
    top: int,
    excluded: Sequence[int] = (),
) -> Int[np.ndarray, "photos top"]:
    """The best words for each centred feature; -1 if there are too few. Only words with a count have `vectors`."""
    taggable = np.flatnonzero(counts)
    scores = standard_cosines(features, vectors) + prior * np.log(counts[taggable])
    allowed = ~np.isin(taggable, excluded)
    best = taggable[allowed][best_of(scores[:, allowed], top)]
    return np.pad(best, ((0, 0), (0, top - best.shape[1])), constant_values=-1).astype(np.int32)
