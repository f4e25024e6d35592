"""Which of several sampled stories to tell: one that the others agree with, that fits, and that reads well."""

import collections
import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import RankingConfig

_TOKEN = re.compile(r"[a-z]+|[.!?]")
_SHOWN, _ABSENT = 1.5, 0.5  # A word's standardised cosine above which a photo shows it, and below which it does not.
_FORBIDDEN = 100.0
_SIGNS = {"expected": 1, "shown": 1, "absent": -1, "mistaken": -1, "repeated": -1, "unknown": -1, "length": -1}
_MALE = frozenset("he him his himself man men boy guy".split())
_FEMALE = frozenset("she her hers herself woman women girl lady".split())


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.lower())


def _grams(tokens: Sequence[str], order: int) -> list[tuple[str, ...]]:
    return list(zip(*(tokens[start:] for start in range(order)), strict=False))


@dataclasses.dataclass(frozen=True)
class Sight:
    """What a story is held to."""

    fits: Float[np.ndarray, "photos words"]  # As `Lexicon.fits` gives them.
    chances: Mapping[str, float]  # That a person's story would use a concept.


@dataclasses.dataclass(frozen=True)
class Ranker:
    lexicon: Lexicon
    config: RankingConfig

    def consensus(self, stories: Sequence[Sequence[str]]) -> Float[np.ndarray, " stories"]:
        """Each story's mean cosine to the others, over n-grams that are weighted by their rarest word."""
        texts, agreement = [_tokens(" ".join(story)) for story in stories], np.zeros(len(stories))
        rarity = {word: self.lexicon.rarity(word) + 0.05 for text in texts for word in text}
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

    def measures(self, story: Sequence[str], sight: Sight) -> dict[str, float]:
        """Each is a sum over the story's words, for each photo. A concept counts by its rarity."""
        lexicon, used, sums = self.lexicon, collections.Counter[int](), dict.fromkeys(_SIGNS, 0.0)
        for passage, fit in zip(story, sight.fits, strict=True):
            tokens = _tokens(passage)
            sums["length"] += len(tokens)
            sums["unknown"] += sum(len(word) > 2 and word not in lexicon.forms for word in tokens)
            sums["mistaken"] += self._mistaken(tokens, fit)
            for concept in lexicon.concepts_of(passage):
                used[concept] += 1
                rarity = lexicon.rarities[concept]
                if used[concept] > 1:
                    sums["repeated"] += rarity
                    continue
                sums["expected"] += rarity * sight.chances.get(lexicon.words[concept], 0)
                if lexicon.visible[concept]:
                    sums["shown"] += rarity * min(max(fit[concept] - _SHOWN, 0), 2)
                    sums["absent"] += rarity * min(max(_ABSENT - fit[concept], 0), 2)
        return {name: float(total) / len(story) for name, total in sums.items()}

    def _mistaken(self, tokens: Sequence[str], fit: Float[np.ndarray, " words"]) -> float:
        """How clearly the photo shows a woman, if its passage speaks of men alone; and the other way round."""
        ids = self.lexicon.ids
        men, women = (not words.isdisjoint(tokens) for words in (_MALE, _FEMALE))
        if men == women or not {"man", "woman"} <= ids.keys():
            return 0.0
        return min(max((fit[ids["woman"]] - fit[ids["man"]]) * (1 if men else -1) - _ABSENT, 0), 2)

    def scores(self, stories: Sequence[Sequence[str]], sight: Sight) -> list[float]:
        totals = self.consensus(stories)
        for index, story in enumerate(stories):
            for name, amount in self.measures(story, sight).items():
                totals[index] += _SIGNS[name] * getattr(self.config, name) * amount
            if len(set(story)) < len(story):
                totals[index] -= _FORBIDDEN
        return totals.tolist()


def freshest(stories: Sequence[list[str]], scores: Sequence[float], earlier: Sequence[str], penalty: float) -> int:
    """The best story, once each has paid for the share of its phrases that are in the `earlier` passages."""
    heard = {gram for passage in earlier for gram in _grams(_tokens(passage), 3)}

    def worth(index: int) -> float:
        grams = [gram for passage in stories[index] for gram in _grams(_tokens(passage), 3)]
        again = sum(passage in earlier for passage in stories[index])
        return scores[index] - penalty * (again + sum(gram in heard for gram in grams) / max(len(grams), 1))

    return max(range(len(stories)), key=worth)
