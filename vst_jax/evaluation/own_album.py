"""Measures whether a story is about its own album, which no overlap with the references shows."""

from collections.abc import Collection, Sequence

import numpy as np
import scipy.special

from vst_jax.evaluation.metrics import Metric, mean
from vst_jax.text.lemmas import concepts_in

_RIVALS = 32


def metric(name: str, words: Sequence[Collection[str]], references: Sequence[list[str]]) -> dict[str, Metric]:
    """Returns the chance that a story is nearer to its own references than to those of 32 other albums.

    Nearness is the cosine of the concepts' TF-IDF vectors. One story for every album scores 1 in 33 at most. With fewer
    albums than 33, there is no such metric.

    Args:
        name: The metric's name.
        words: The concepts of each story or plan.
        references: Each one's tokenised references.
    """
    albums = [concepts_in(" ".join(texts)) for texts in references]
    if len(albums) <= _RIVALS or not any(albums):
        return {}
    from sklearn.feature_extraction.text import TfidfVectorizer  # This takes a second to import.

    vectorizer = TfidfVectorizer(analyzer=list)
    album_vectors = vectorizer.fit_transform(albums).T.tocsr()
    beaten = []
    for place, vector in enumerate(vectorizer.transform(words)):
        [cosines] = (vector @ album_vectors).toarray()
        beaten.append(np.count_nonzero(cosines < cosines[place]))
    chances = scipy.special.comb(beaten, _RIVALS) / scipy.special.comb(len(albums) - 1, _RIVALS)
    return {name: mean(chances)}
