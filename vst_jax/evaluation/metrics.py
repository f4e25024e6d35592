"""Metrics as statistics for each story and a function of their sums, so that one bootstrap serves them all."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from vst_jax.errors import UserError

ORDERS = (1, 2, 3, 4)
_RESAMPLES = 1000


def _ratio(sums: np.ndarray) -> np.ndarray:
    return sums[..., 0] / np.maximum(sums[..., 1], 1e-12)


@dataclasses.dataclass(frozen=True)
class Metric:
    statistics: Float[np.ndarray, "stories columns"]
    of_sums: Callable[[np.ndarray], np.ndarray] = _ratio

    def value(self) -> float:
        return 100 * float(self.of_sums(self.statistics.sum(axis=0)))

    def interval(self) -> tuple[float, float]:
        """The 95% percentile interval, resampling stories."""
        count = len(self.statistics)
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
        low, high = 100 * np.percentile(self.of_sums(draws @ self.statistics), [2.5, 97.5])
        return float(low), float(high)


def summary(found: Mapping[str, Metric]) -> dict[str, Any]:
    """Each metric's value by its name, and under `intervals` its interval."""
    intervals = {name: metric.interval() for name, metric in found.items()}
    return {name: metric.value() for name, metric in found.items()} | {"intervals": intervals}


def _mean(scores: Sequence[float]) -> Metric:
    return Metric(np.column_stack([scores, np.ones(len(scores))]))


def _bleu(order: int, sums: np.ndarray) -> np.ndarray:
    length, reference, guessed, correct = sums[..., 0], sums[..., 1], sums[..., 2:6], sums[..., 6:]
    precision = (correct / np.maximum(guessed, 1))[..., :order].prod(axis=-1) ** (1 / order)
    return precision * np.exp(np.minimum(0, 1 - reference / np.maximum(length, 1)))


def overlap(texts: Sequence[str], references: Sequence[list[str]]) -> dict[str, Metric]:
    """Corpus BLEU, ROUGE-L and CIDEr-D of tokenised text. CIDEr's document frequencies stay the whole corpus's."""
    try:
        from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
        from pycocoevalcap.cider.cider import Cider
        from pycocoevalcap.rouge.rouge import Rouge
    except ImportError as error:
        raise UserError("scoring needs pycocoevalcap: install vst_jax with its [metrics] extra") from error

    cooked = (cook_test(text, cook_refs(own), eff="closest") for text, own in zip(texts, references, strict=True))
    counts = np.array([[row["testlen"], row["reflen"], *row["guess"], *row["correct"]] for row in cooked], float)
    gold, told = dict(enumerate(references)), {index: [text] for index, text in enumerate(texts)}
    return {f"bleu_{order}": Metric(counts, functools.partial(_bleu, order)) for order in ORDERS} | {
        "rouge_l": _mean(Rouge().compute_score(gold, told)[1]),
        "cider_d": _mean(Cider().compute_score(gold, told)[1]),
    }


def distinct(texts: Sequence[str]) -> dict[str, Metric]:
    """Dist-n. Each use of an n-gram holds an equal share of it, so a resampled story does not count as a repeat."""
    metrics, stories = {}, [text.split() for text in texts]
    for order in ORDERS:
        grams = [[tuple(words[at : at + order]) for at in range(len(words) - order + 1)] for words in stories]
        uses = collections.Counter(gram for own in grams for gram in own)
        metrics[f"dist_{order}"] = Metric(np.array([[sum(1 / uses[gram] for gram in own), len(own)] for own in grams]))
    return metrics


def concept_overlap(name: str, picked: Sequence[set[str]], gold: Sequence[list[set[str]]]) -> dict[str, Metric]:
    """Precision, recall and F of word sets, each story against the reference that gives it the best F."""

    def counts(words: set[str], references: list[set[str]]) -> tuple[int, int, int]:
        best = max(references, key=lambda other: len(words & other) / max(len(words) + len(other), 1))
        return len(words & best), len(words), len(best)

    hits, picks, wanted = np.array(list(map(counts, picked, gold)), float).T
    columns = {"p": (hits, picks), "r": (hits, wanted), "f": (2 * hits, picks + wanted)}
    return {f"{name}_{letter}": Metric(np.column_stack(pair)) for letter, pair in columns.items()}
