"""Learns the vectors of Eq. 9 of the persona paper, for each of Image-Chat's traits and for VIST's stories."""

from collections.abc import Sequence

import numpy as np

from vst_jax.data import features
from vst_jax.data.embedders import BertEmbedder
from vst_jax.personas.table import Traits
from vst_jax.types.examples import Utterance


def learn_traits(training: Sequence[Utterance], passages: Sequence[str], embedder: BertEmbedder | None) -> Traits:
    """Returns each trait's P, the mean of BERT's pooled output over its utterances, and S, that over the passages.

    Without an embedder, the traits are only counted.
    """
    traits = [utterance.trait for utterance in training]
    names, numbers, counts = np.unique(traits, return_inverse=True, return_counts=True)
    sums = np.zeros((len(names), 0))
    story_vector = np.zeros(0)
    if embedder:
        texts = [utterance.text for utterance in training]
        shortest_first = sorted({*texts, *passages}, key=lambda text: (len(text), text))
        vectors = features.embed_texts(embedder, shortest_first)
        sums = np.zeros((len(names), len(vectors[texts[0]])))
        for number, text in zip(numbers, texts, strict=True):
            sums[number] += vectors[text]
        story_vector = sum((vectors[text] for text in passages), np.zeros(1)) / len(passages)
    means = (sums / counts[:, None]).astype(np.float32)
    return Traits(names.tolist(), counts.astype(np.int32), means, story_vector.astype(np.float32))
