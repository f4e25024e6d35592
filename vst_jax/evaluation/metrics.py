"""Defines each metric as statistics for each story and a function of their sums, so that one bootstrap serves all."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from vst_jax.errors import UserError
from vst_jax.text import treebank

ORDERS = (1, 2, 3, 4)  # BLEU and Dist-n count n-grams of these lengths.

_RESAMPLES = 1000
_NAMES = {"[male]": "Tom", "[female]": "Anna"}
_SENTENCE_BREAK = re.compile(r"""(?<=[.!?]) (?![.!?"')]+(?: |$))""")


def _ratio(sums: Float[np.ndarray, "*draws 2"]) -> Float[np.ndarray, "*draws"]:
    return sums[..., 0] / np.maximum(sums[..., 1], 1e-12)


@dataclasses.dataclass(frozen=True)
class Metric:
    """A score that can be computed anew for any resample of its stories.

    Attributes:
        statistics: A row of numbers for each story.
        of_sums: Gives the score, out of one, from the sum of the rows. By default it divides two columns.
    """

    statistics: Float[np.ndarray, "stories columns"]
    of_sums: Callable[[np.ndarray], np.ndarray] = _ratio

    def value(self) -> float:
        """Returns the score, out of 100."""
        return 100 * float(self.of_sums(self.statistics.sum(axis=0)))

    def by_story(self) -> list[float | None]:
        """Returns the score that each story would have alone, or None for one that has nothing to score."""
        scores = 100 * self.of_sums(self.statistics)
        return [float(score) if row.any() else None for score, row in zip(scores, self.statistics, strict=True)]

    def resampled(self) -> Float[np.ndarray, " draws"]:
        """Returns the scores of resamples of the stories. Any metric of as many stories gets the same resamples."""
        story_count = len(self.statistics)
        chances = np.full(story_count, 1 / story_count)
        times_drawn = np.random.default_rng(0).multinomial(story_count, chances, _RESAMPLES)
        return 100 * self.of_sums(times_drawn @ self.statistics)

    def interval(self) -> tuple[float, float]:
        """Returns the 95% percentile interval, resampling stories."""
        return middle_95(self.resampled())


def middle_95(draws: Float[np.ndarray, " draws"]) -> tuple[float, float]:
    """Returns the bounds of the middle 95% of some numbers."""
    low, high = np.percentile(draws, [2.5, 97.5])
    return float(low), float(high)


def mean(scores: Iterable[float]) -> Metric:
    """Returns the mean of one score for each story."""
    return mean_of_means([score] for score in scores)


def mean_of_means(scores: Iterable[Sequence[float]]) -> Metric:
    """Returns the mean over the stories of each one's mean score. A story that has no scores does not count."""
    return Metric(np.array([[np.mean(own), 1.0] if len(own) else [0.0, 0.0] for own in scores]))


def summary(found: Mapping[str, Metric]) -> dict[str, Any]:
    """Returns each metric's value by its name, and under "intervals" its interval."""
    values = {name: metric.value() for name, metric in found.items()}
    intervals = {name: metric.interval() for name, metric in found.items()}
    return values | {"intervals": intervals}


def overlap(texts: Sequence[str], references: Sequence[list[str]]) -> dict[str, Metric]:
    """Returns corpus BLEU, ROUGE-L and CIDEr-D of tokenised text.

    In a resample, CIDEr's document frequencies stay the whole corpus's.
    """
    try:
        from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
        from pycocoevalcap.cider.cider import Cider
        from pycocoevalcap.rouge.rouge import Rouge
    except ImportError as error:
        raise UserError("scoring needs pycocoevalcap: install vst_jax with its [metrics] extra") from error

    bleu_rows = []
    for text, story_references in zip(texts, references, strict=True):
        counts = cook_test(text, cook_refs(story_references), eff="closest")
        bleu_rows.append([counts["testlen"], counts["reflen"], *counts["guess"], *counts["correct"]])
    bleu_statistics = np.array(bleu_rows, float)
    bleu = {f"bleu_{order}": Metric(bleu_statistics, functools.partial(_bleu, order)) for order in ORDERS}

    references_by_id = dict(enumerate(references))
    texts_by_id = {number: [text] for number, text in enumerate(texts)}
    _, rouge_scores = Rouge().compute_score(references_by_id, texts_by_id)
    _, cider_scores = Cider().compute_score(references_by_id, texts_by_id)
    return bleu | {"rouge_l": mean(rouge_scores), "cider_d": mean(cider_scores)}


def _bleu(order: int, sums: Float[np.ndarray, "*draws 10"]) -> Float[np.ndarray, "*draws"]:
    text_length = sums[..., 0]
    reference_length = sums[..., 1]
    ngrams = sums[..., 2:6]
    matched_ngrams = sums[..., 6:]
    precisions = matched_ngrams / np.maximum(ngrams, 1)
    geometric_mean = precisions[..., :order].prod(axis=-1) ** (1 / order)
    brevity_penalty = np.exp(np.minimum(0, 1 - reference_length / np.maximum(text_length, 1)))
    return geometric_mean * brevity_penalty


def distinct(texts: Sequence[str]) -> dict[str, Metric]:
    """Returns Dist-n of tokenised text: the number of distinct n-grams over the number of all."""
    stories = [text.split() for text in texts]
    return {f"dist_{order}": _distinct_ngrams(stories, order) for order in ORDERS}


def _distinct_ngrams(stories: list[list[str]], order: int) -> Metric:
    ngrams_by_story = [_ngrams(words, order) for words in stories]
    uses = collections.Counter(ngram for ngrams in ngrams_by_story for ngram in ngrams)
    rows = []
    for ngrams in ngrams_by_story:
        # Each use of an n-gram holds an equal share of it, so a resampled story does not count as a repeat.
        shares = sum(1 / uses[ngram] for ngram in ngrams)
        rows.append([shares, len(ngrams)])
    return Metric(np.array(rows))


def _ngrams(words: list[str], order: int) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + order]) for start in range(len(words) - order + 1)]


def _sentences(text: str) -> list[str]:
    """Splits tokenised text into its sentences."""
    return [sentence for sentence in _SENTENCE_BREAK.split(text) if any(map(str.isalnum, sentence))]


def prose_sentences(text: str) -> list[str]:
    """Returns the sentences of tokenised text as prose, with a name for each of VIST's people."""
    return [treebank.detokenise(sentence.split(), _NAMES) for sentence in _sentences(text)]


def repetition(texts: Sequence[str]) -> dict[str, Metric]:
    """Returns how much of a sentence has been said before, on average, in the manner of RoViST-NR (Wang et al. 2022).

    That is its greatest Jaccard overlap with the words of an earlier sentence or, if it is more, the share of its own
    word pairs that are repeats.
    """
    return {"repetition": mean_of_means(list(_repeated_shares(text)) for text in texts)}


def _repeated_shares(text: str) -> Iterator[float]:
    earlier: list[set[str]] = []
    for sentence in _sentences(text):
        words = [token for token in sentence.split() if any(map(str.isalnum, token))]
        pairs = _ngrams(words, 2)
        within = (len(pairs) - len(set(pairs))) / max(len(pairs), 1)
        yield max([within, *(len(other.intersection(words)) / len(other.union(words)) for other in earlier)])
        earlier.append(set(words))


def concept_overlap(name: str, picked: Sequence[set[str]], gold: Sequence[list[set[str]]]) -> dict[str, Metric]:
    """Returns precision, recall and F of word sets, each story against the reference that gives it the best F.

    Args:
        name: The start of the metrics' names, which end in `_p`, `_r` and `_f`.
        picked: Each story's words.
        gold: For each story, the words of each of its references.
    """
    rows = []
    for words, references in zip(picked, gold, strict=False):
        reference = _closest_reference(words, references)
        rows.append([len(words & reference), len(words), len(reference)])
    hits, picked_counts, gold_counts = np.array(rows, float).T
    return {
        f"{name}_p": Metric(np.column_stack([hits, picked_counts])),
        f"{name}_r": Metric(np.column_stack([hits, gold_counts])),
        f"{name}_f": Metric(np.column_stack([2 * hits, picked_counts + gold_counts])),
    }


def _closest_reference(words: set[str], references: list[set[str]]) -> set[str]:
    def f_score(reference: set[str]) -> float:
        return 2 * len(words & reference) / max(len(words) + len(reference), 1)

    return max(references, key=f_score)
