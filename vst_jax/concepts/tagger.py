"""Tags a photo with the words that are nearest to it in SigLIP's space."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from vst_jax.parallel.padding import padded

PROMPT = "a photo of {}"
# These words are true of any photo.
NOT_TAGS = frozenset({"background", "foreground", "image", "photo", "photograph", "pic", "picture"})
_SMOOTHING = 2.3  # This is added to the variance along every direction, in units of the mean variance.


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scales each vector to length one. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def centred(vectors: Float[np.ndarray, "*batch width"], centre: Float[np.ndarray, " width"]) -> np.ndarray:
    """Removes what all photos, or all texts, have in common. What is left is comparable between the two."""
    return unit(unit(vectors) - centre)


def whitening(features: Float[np.ndarray, "photos width"]) -> Float[np.ndarray, "width width"]:
    """Returns the inverse of the features' smoothed covariance.

    Multiplied by this, a word's mean photo becomes the direction that tells the word's photos from the others.
    """
    photos, width = features.shape
    covariance = features.T @ features / photos
    smoothing = _SMOOTHING / width * np.eye(width, dtype=np.float32)
    return np.linalg.inv(covariance + smoothing)


def best_of(scores: Float[np.ndarray, "rows choices"], count: int) -> Int[np.ndarray, "rows count"]:
    """Returns the places of each row's highest scores, highest first, without sorting the rest."""
    count = min(count, scores.shape[1])
    # The places are sorted so that equal scores keep their order.
    places = np.sort(np.argpartition(-scores, count - 1)[:, :count])
    best_scores = np.take_along_axis(scores, places, axis=1)
    order = np.argsort(-best_scores, kind="stable")
    return np.take_along_axis(places, order, axis=1)


def standard_cosines(
    features: Float[np.ndarray, "photos width"], vectors: Float[np.ndarray, "words width"]
) -> np.ndarray:
    """Returns each photo's cosines with the words, divided by their standard deviation.

    Captions lie nearer to words than photos do. In units of their own spread, the two are alike.
    """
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
    """Returns the best words for each photo, padded with -1 if there are too few.

    Args:
        features: The photos' centred features.
        vectors: A vector for each word whose count is not zero, in the order of the words.
        counts: A count for each word. A word with none is never a tag.
        prior: The weight of the logarithm of a word's count in its score.
        top: The number of tags for each photo.
        excluded: Words that must not be tags.
    """
    taggable = np.flatnonzero(counts)
    scores = standard_cosines(features, vectors) + prior * np.log(counts[taggable])
    is_allowed = ~np.isin(taggable, excluded)
    best_words = taggable[is_allowed][best_of(scores[:, is_allowed], top)]
    missing = top - best_words.shape[1]
    return np.pad(best_words, ((0, 0), (0, missing)), constant_values=-1).astype(np.int32)


def led_by(leaders: Sequence[Sequence[int]], tags: Int[np.ndarray, "photos top"]) -> Int[np.ndarray, "photos top"]:
    """Puts some words before each photo's tags, and drops as many from the end. A leader of -1 is left out."""
    rows = [[*(word for word in words if word >= 0), *row] for words, row in zip(leaders, tags.tolist(), strict=True)]
    return padded([list(dict.fromkeys(row)) for row in rows], tags.shape[1])
