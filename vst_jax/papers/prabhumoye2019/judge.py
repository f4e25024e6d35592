"""Persona accuracy, from the verdicts of a model's own classifiers and of a judge that took no part in training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from vst_jax.evaluation.metrics import Metric

_TRUST = 3.0  # The weight of an example against the penalty on the coefficients.


def tfidf() -> TfidfVectorizer:
    return TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+|[!?]")


def fit_judge(texts: Sequence[str], personas: Int[np.ndarray, " texts"]) -> Any:
    """TF-IDF with logistic regression, naming one persona of all."""
    weights = _TRUST * len(personas) / (personas.max() + 1) / np.bincount(personas)[personas]
    judge = make_pipeline(tfidf(), LogisticRegression(max_iter=1000))
    return judge.fit(texts, personas, logisticregression__sample_weight=weights)


def tfidf_verdicts(
    training: Sequence[str], labels: np.ndarray, weights: np.ndarray, texts: Sequence[str]
) -> np.ndarray:
    """The baseline for the binary classifiers, on the same balanced sets."""
    words = tfidf().fit(training)
    known, new = words.transform(training), words.transform(texts)
    models = (
        LogisticRegression(max_iter=1000).fit(known, own, _TRUST * weight)
        for own, weight in zip(labels.T, weights.T, strict=True)
    )
    return np.stack([model.predict(new) for model in models], axis=1)


def _shares(
    units: Sequence[str], counted: Bool[np.ndarray, "items groups"], right: Bool[np.ndarray, "items #groups"]
) -> np.ndarray:
    """For each unit that the bootstrap draws, and each group: how many items are right, and how many there are."""
    numbers = np.unique(units, return_inverse=True)[1]
    sums = np.zeros((numbers.max() + 1, counted.shape[1], 2))
    np.add.at(sums, numbers, np.stack([counted & right, counted], axis=-1))
    return sums


def _mean_share(sums: np.ndarray) -> Metric:
    """The mean over the groups, each with the same weight. One with no item is left out."""

    def of_sums(flat: np.ndarray) -> np.ndarray:
        right, counted = flat[..., ::2], flat[..., 1::2]
        return (right / counted.clip(1)).sum(axis=-1) / (counted > 0).sum(axis=-1).clip(1)

    return Metric(sums.reshape(len(sums), -1), of_sums)


def accuracies(
    units: Sequence[str], personas: Int[np.ndarray, " items"], right: np.ndarray, names: Sequence[str]
) -> dict[str, Metric]:
    """The share of each persona's items that are right, and the mean of those shares."""
    sums = _shares(units, personas[:, None] == np.arange(len(names)), right[:, None])
    each = {name: _mean_share(sums[:, [index]]) for index, name in enumerate(names) if index in personas}
    return each | {"mean": _mean_share(sums)}


def balanced_accuracies(
    units: Sequence[str],
    labels: Int[np.ndarray, "items personas"],
    verdicts: Int[np.ndarray, "items personas"],
    names: Sequence[str],
) -> dict[str, Metric]:
    """What each binary classifier's accuracy and F1 would be on a balanced set, taken over all the negatives."""
    sums = np.stack([_shares(units, labels == label, verdicts == label) for label in (1, 0)], axis=2)

    def f1(flat: np.ndarray) -> np.ndarray:
        found, cleared = flat[..., 0] / flat[..., 1].clip(1), flat[..., 2] / flat[..., 3].clip(1)
        return 2 * found / (found + 2 - cleared)

    each = {name: _mean_share(sums[:, index]) for index, name in enumerate(names)}
    f1s = {f"{name} f1": Metric(metric.statistics, f1) for name, metric in each.items()}
    return each | {"mean": _mean_share(sums)} | f1s
