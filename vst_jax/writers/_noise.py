"""Noise on what a writer learns from: the paper's masked and replaced concepts, and stories cut to fewer photos."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.concepts.tagger import best_of
from vst_jax.config import WINDOW, WriterConfig
from vst_jax.data.batches import ALONE, CHAT
from vst_jax.parallel.devices import Batch

_SIMILAR = 10  # The nearest words, by their embeddings, that can replace a word.
_CHUNK = 512


class ConceptNoise:
    def __init__(self, lexicon: Lexicon, config: WriterConfig) -> None:
        self._config, vectors = config, lexicon.embeddings
        chunks = (vectors[start : start + _CHUNK] @ vectors.T for start in range(0, len(vectors), _CHUNK))
        self._similar = np.concatenate([best_of(cosines, 1 + _SIMILAR)[:, 1:] for cosines in chunks])

    def __call__(self, words: Int[np.ndarray, "photos places"], random: np.random.Generator) -> list[list[int]]:
        """Each photo's words in a random order; -1 is no word. A masked one is left out, as by a selector."""
        photos, places = np.nonzero(words >= 0)
        order, chance, choice = random.random((3, len(photos)))
        ids = words[photos, places]
        similar = self._similar[ids, (choice * self._similar.shape[1]).astype(int)]
        ids = np.where(chance > 1 - self._config.concept_replace, similar, ids)
        rows: list[list[int]] = [[] for _ in words]
        for index in order.argsort():
            if chance[index] >= self._config.concept_mask:
                rows[photos[index]].append(ids[index])
        return rows


def shortened(batch: Batch, randoms: Sequence[np.random.Generator], share: float) -> Batch:
    """Some stories keep only some photos, in order and in their roles, as a short album or a window has them."""
    order, mask = np.tile(np.arange(WINDOW), (len(randoms), 1)), batch["photo_mask"].copy()
    for story, random in enumerate(randoms):
        if random.random() < share and mask[story].all():
            kept = np.isin(order[story], random.permutation(WINDOW)[: random.integers(1, WINDOW)])
            order[story], mask[story] = np.argsort(~kept, kind="stable"), np.sort(kept)[::-1]
    arrays = ("features", "roles", "tags", "candidates", "gold", "planned")
    moved = {name: batch[name][np.arange(len(order))[:, None], order] for name in arrays if name in batch}
    moved["roles"] = np.where((mask.sum(axis=1, keepdims=True) == 1) & (moved["roles"] != CHAT), ALONE, moved["roles"])
    texts = {
        name: [[row[place] for place in places] if row else row for row, places in zip(batch[name], order, strict=True)]
        for name in ("passages", "sentences")
    }
    return batch | moved | texts | {"photo_mask": mask}
