"""Turns utterances into the examples that the persona classifiers learn from."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from vst_jax.types.examples import Utterance


@dataclasses.dataclass(frozen=True)
class LabelledText:
    """A text, with its label and its weight for each of several classifiers."""

    text: str
    labels: Int[np.ndarray, " classifiers"]
    weights: Float[np.ndarray, " classifiers"]


def in_groups(
    utterances: Sequence[Utterance], groups: Sequence[Sequence[str]]
) -> tuple[list[Utterance], Int[np.ndarray, " utterances"]]:
    """Returns the utterances whose trait is in one of the groups, and the number of each one's group."""
    group_of = {trait: number for number, traits in enumerate(groups) for trait in traits}
    members = [utterance for utterance in utterances if utterance.trait in group_of]
    return members, np.array([group_of[utterance.trait] for utterance in members], np.int32)


def balanced_weights(
    groups: Int[np.ndarray, " utterances"], count: int, sampled: bool
) -> Float[np.ndarray, "utterances count"]:
    """Gives each of `count` personas a weight of one on its own utterances, and as much in all on the others'.

    The paper has `sampled` negatives: as many of the others' as it has of its own. Spreading the weight over them all
    loses none.
    """
    is_own = groups[:, None] == np.arange(count)
    positives = is_own.sum(axis=0)
    if not sampled:
        return np.where(is_own, 1, positives / np.maximum((~is_own).sum(axis=0), 1)).astype(np.float32)
    lots = np.where(is_own, 2, np.random.default_rng(0).random(is_own.shape))
    ranks = lots.argsort(axis=0).argsort(axis=0)
    return (is_own | (ranks < positives)).astype(np.float32)


def labelled(utterances: Sequence[Utterance], labels: np.ndarray, weights: np.ndarray) -> list[LabelledText]:
    """Pairs each utterance with its row of labels and its row of weights."""
    rows = zip(utterances, labels.astype(np.int32), weights.astype(np.float32), strict=True)
    return [LabelledText(utterance.text, label_row, weight_row) for utterance, label_row, weight_row in rows]


def binary_examples(
    utterances: Sequence[Utterance], groups: Sequence[Sequence[str]], sampled: bool
) -> list[LabelledText]:
    """Returns the examples for one binary classifier for each group of traits, on balanced sets."""
    members, numbers = in_groups(utterances, groups)
    labels = numbers[:, None] == np.arange(len(groups))
    return labelled(members, labels, balanced_weights(numbers, len(groups), sampled))
