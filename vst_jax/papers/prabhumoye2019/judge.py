"""Measures persona accuracy, by a model's own classifiers and by a judge that took no part in training."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

from vst_jax.evaluation.metrics import Metric

_EXAMPLE_WEIGHT = 3.0  # This weighs an example against the penalty on the coefficients.
_MAX_ITERATIONS = 1000


def tfidf() -> TfidfVectorizer:
    """Returns an unfitted vectoriser, for which "!" and "?" count as words."""
    return TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+|[!?]")


def fit_judge(texts: Sequence[str], personas: Int[np.ndarray, " texts"]) -> Pipeline:
    """Fits TF-IDF with logistic regression to name one persona of all. Each persona has the same weight in all."""
    weight_per_persona = _EXAMPLE_WEIGHT * len(personas) / (personas.max() + 1)
    weights = weight_per_persona / np.bincount(personas)[personas]
    judge = make_pipeline(tfidf(), LogisticRegression(max_iter=_MAX_ITERATIONS))
    return judge.fit(texts, personas, logisticregression__sample_weight=weights)


def tfidf_verdicts(
    training: Sequence[str],
    labels: Int[np.ndarray, "training personas"],
    weights: Float[np.ndarray, "training personas"],
    texts: Sequence[str],
) -> Int[np.ndarray, "texts personas"]:
    """Returns the verdicts on `texts` of the baseline for the binary classifiers, fitted on the same balanced sets."""
    vectoriser = tfidf().fit(training)
    training_features = vectoriser.transform(training)
    text_features = vectoriser.transform(texts)
    verdicts = []
    for persona_labels, persona_weights in zip(labels.T, weights.T, strict=True):
        model = LogisticRegression(max_iter=_MAX_ITERATIONS)
        model.fit(training_features, persona_labels, sample_weight=_EXAMPLE_WEIGHT * persona_weights)
        verdicts.append(model.predict(text_features))
    return np.stack(verdicts, axis=1)


def accuracies(
    units: Sequence[str], personas: Int[np.ndarray, " items"], right: Bool[np.ndarray, " items"], names: Sequence[str]
) -> dict[str, Metric]:
    """Returns the share of each persona's items that are right, and under "mean" the mean of those shares.

    Args:
        units: For each item, what the bootstrap draws it with, such as its album.
        personas: The number of each item's persona.
        right: Whether each item was judged to be in its persona.
        names: The personas' names. One that has no item is left out.
    """
    is_of_persona = personas[:, None] == np.arange(len(names))
    counts = _count_by_unit(units, is_of_persona, right[:, None])
    by_persona = {name: _mean_share(counts[:, [number]]) for number, name in enumerate(names) if number in personas}
    return by_persona | {"mean": _mean_share(counts)}


def balanced_accuracies(
    units: Sequence[str],
    labels: Int[np.ndarray, "items personas"],
    verdicts: Int[np.ndarray, "items personas"],
    names: Sequence[str],
) -> dict[str, Metric]:
    """Returns what each binary classifier's accuracy and F1 would be on a balanced set, taken over all the negatives.

    Args:
        units: For each item, what the bootstrap draws it with, such as its photo.
        labels: One where an item is of a persona, and zero elsewhere.
        verdicts: What each persona's classifier said of each item.
        names: The personas' names.
    """
    positives = _count_by_unit(units, labels == 1, verdicts == 1)
    negatives = _count_by_unit(units, labels == 0, verdicts == 0)
    counts = np.stack([positives, negatives], axis=2)
    by_persona = {name: _mean_share(counts[:, number]) for number, name in enumerate(names)}
    f1s = {f"{name} f1": Metric(accuracy.statistics, _balanced_f1) for name, accuracy in by_persona.items()}
    return by_persona | {"mean": _mean_share(counts)} | f1s


def _count_by_unit(
    units: Sequence[str], in_group: Bool[np.ndarray, "items groups"], right: Bool[np.ndarray, "items #groups"]
) -> Float[np.ndarray, "units groups 2"]:
    """Returns, for each unit and each group, how many items are right and how many there are."""
    _, unit_numbers = np.unique(units, return_inverse=True)
    counts = np.zeros((unit_numbers.max() + 1, in_group.shape[1], 2))
    np.add.at(counts, unit_numbers, np.stack([in_group & right, in_group], axis=-1))
    return counts


def _mean_share(counts: Float[np.ndarray, "units *groups 2"]) -> Metric:
    """Returns the mean over the groups of the share that is right. A group with no item is left out."""
    return Metric(counts.reshape(len(counts), -1), _mean_share_of_sums)


def _mean_share_of_sums(sums: Float[np.ndarray, "*draws columns"]) -> Float[np.ndarray, "*draws"]:
    right = sums[..., ::2]
    totals = sums[..., 1::2]
    shares = right / totals.clip(1)
    groups_with_items = (totals > 0).sum(axis=-1)
    return shares.sum(axis=-1) / groups_with_items.clip(1)


def _balanced_f1(sums: Float[np.ndarray, "*draws 4"]) -> Float[np.ndarray, "*draws"]:
    """Returns the F1 of a classifier on as many negatives as positives."""
    true_positives, positives, true_negatives, negatives = np.moveaxis(sums, -1, 0)
    recall = true_positives / positives.clip(1)
    specificity = true_negatives / negatives.clip(1)
    return 2 * recall / (recall + 2 - specificity)
