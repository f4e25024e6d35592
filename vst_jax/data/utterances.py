"""Image-Chat's part of `vst prepare`: its utterances as examples, and the vectors of Eq. 9."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from vst_jax.data import features
from vst_jax.data.batches import Example
from vst_jax.data.embedders import BertEmbedder
from vst_jax.data.image_chat import Utterance
from vst_jax.personas.table import Traits


def example(utterance: Utterance) -> Example:
    return dataclasses.asdict(utterance)


def learn_traits(training: Sequence[Utterance], passages: Iterable[str], embedder: BertEmbedder | None) -> Traits:
    """Each trait's P is the mean of BERT's pooled output over its utterances, and S that over the passages."""
    traits = [utterance.trait for utterance in training]
    names, numbers, counts = np.unique(traits, return_inverse=True, return_counts=True)
    sums, story = np.zeros((len(names), 0)), np.zeros(0)
    if embedder:
        texts, passages = [utterance.text for utterance in training], list(passages)
        vectors = features.embed_texts(embedder, sorted({*texts, *passages}, key=lambda text: (len(text), text)))
        sums = np.zeros((len(names), len(vectors[texts[0]])))
        for number, text in zip(numbers, texts, strict=True):
            sums[number] += vectors[text]
        story = sum((vectors[text] for text in passages), np.zeros(1)) / len(passages)
    means = (sums / counts[:, None]).astype(np.float32)
    return Traits(names.tolist(), counts.astype(np.int32), means, story.astype(np.float32))
