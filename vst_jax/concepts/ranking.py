"""Which of several sampled stories to tell: one that the others agree with, that fits, and that reads well."""

import collections
import dataclasses
import re
from collections.abc import Collection, Sequence

import numpy as np

from vst_jax.arrays import Float
from vst_jax.concepts import prose, sensitive
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import RankingConfig

_TOKEN = re.compile(r"[a-z]+|[.!?]")
_SHOWN, _ABSENT = 1.5, 0.5  # A word's standardised cosine above which a photo shows it, and below which it does not.
_FORBIDDEN = 100.0


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.lower())


def _grams(tokens: Sequence[str], order: int) -> list[tuple[str, ...]]:
    return list(zip(*(tokens[start:] for start in range(order)), strict=False))


@dataclasses.dataclass(frozen=True)
class Ranker:
    lexicon: Lexicon
    config: RankingConfig

    def _rarity(self, word: str) -> float:
        """From 0 for a function word to about 1 for the rarest concept."""
        concept = self.lexicon.forms.get(word, -1)
        return self.lexicon.rarities[concept] if concept >= 0 else 0.1 * (word not in prose.FUNCTION_WORDS)

    def consensus(self, stories: Sequence[Sequence[str]]) -> Float[np.ndarray, " stories"]:
        """Each story's mean cosine to the others, over n-grams that are weighted by their rarest word."""
        texts, agreement = [_tokens(" ".join(story)) for story in stories], np.zeros(len(stories))
        rarity = {word: self._rarity(word) + 0.05 for text in texts for word in text}
        for order in (1, 2, 3):
            columns: dict[tuple[str, ...], int] = {}
            rows = [[columns.setdefault(gram, len(columns)) for gram in _grams(text, order)] for text in texts]
            vectors = np.zeros((len(texts), len(columns)))
            for vector, row in zip(vectors, rows, strict=True):
                vector[row] = 1
            vectors *= [max(map(rarity.__getitem__, gram)) for gram in columns]
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
            agreement += (vectors * (vectors.sum(axis=0) - vectors)).sum(axis=1) / max(len(texts) - 1, 1)
        return agreement / 3

    def measures(self, story: Sequence[str], fits: Float[np.ndarray, "photos words"]) -> dict[str, float]:
        """Each is a sum over the story's words, for each photo."""
        lexicon, used = self.lexicon, collections.Counter[int]()
        shown = absent = unknown = 0.0
        for passage, fit in zip(story, fits, strict=True):
            for word in _tokens(passage):
                unknown += len(word) > 2 and word not in lexicon.forms
                if (concept := lexicon.forms.get(word, -1)) >= 0:
                    used[concept] += 1
                    if used[concept] == 1 and lexicon.visible[concept]:
                        shown += lexicon.rarities[concept] * np.clip(fit[concept] - _SHOWN, 0, 2)
                        absent += lexicon.rarities[concept] * np.clip(_ABSENT - fit[concept], 0, 2)
        repeated = sum(lexicon.rarities[concept] * (count - 1) for concept, count in used.items())
        sums = {"shown": shown, "absent": absent, "repeated": repeated, "unknown": unknown}
        return {name: float(total) / len(story) for name, total in sums.items()}

    def scores(self, stories: Sequence[Sequence[str]], fits: np.ndarray, excluded: Collection[str] = ()) -> list[float]:
        config, totals = self.config, []
        for story, agreement in zip(stories, self.consensus(stories), strict=True):
            own, text = self.measures(story, fits), " ".join(story)
            flawed = (
                sensitive.offends(text) or len(set(story)) < len(story) or not set(excluded).isdisjoint(_tokens(text))
            )
            total = (
                agreement
                + config.shown * own["shown"]
                - config.absent * own["absent"]
                - config.repeated * own["repeated"]
            )
            totals.append(float(total - own["unknown"] - _FORBIDDEN * flawed))
        return totals


def freshest(stories: Sequence[list[str]], scores: Sequence[float], earlier: Sequence[str], penalty: float) -> int:
    """The best story, once each has paid for the share of its phrases that are in the `earlier` passages."""
    heard = {gram for passage in earlier for gram in _grams(_tokens(passage), 3)}

    def worth(index: int) -> float:
        grams = [gram for passage in stories[index] for gram in _grams(_tokens(passage), 3)]
        again = sum(passage in earlier for passage in stories[index])
        return scores[index] - penalty * (again + sum(gram in heard for gram in grams) / max(len(grams), 1))

    return max(range(len(stories)), key=worth)
