"""Scores a window's drafts: the best is one that the others agree with, that fits the photos, and that reads well."""

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import Recipe
from vst_jax.text.tokenizer import words_and_sentence_ends
from vst_jax.types.drafts import Drafts, Passages

# Each measure has a weight of the same name in `RankingConfig`, and counts for a draft or against it.
_SIGNS = {"expected": 1, "shown": 1, "absent": -1, "mistaken": -1, "repeated": -1, "unknown": -1, "length": -1}
_MALE = frozenset("he him his himself man men boy guy".split())
_FEMALE = frozenset("she her hers herself woman women girl lady".split())


def ngrams(tokens: Sequence[str], order: int) -> list[tuple[str, ...]]:
    """Returns each run of `order` consecutive tokens."""
    return list(zip(*(tokens[start:] for start in range(order)), strict=False))


class Scored(NamedTuple):
    """A draft and its score."""

    passages: Passages
    score: float
    title: str = ""


class Ranker:
    """Puts the drafts of a window in order."""

    def __init__(self, lexicon: Lexicon, recipe: Recipe) -> None:
        self._lexicon = lexicon
        self._recipe = recipe
        self._config = recipe.ranking
        self._is_visible = lexicon.visible(recipe.data)

    def rank(self, drafts: Drafts, siglip: Float[np.ndarray, "photos width"] | None) -> list[Scored]:
        """Returns the drafts with their scores, best first. Unless they were sampled to choose among, they keep order.

        Args:
            drafts: A window's drafts.
            siglip: Its photos' centred SigLIP features, or None if nothing is known of what they show.
        """
        decoding = self._recipe.decoding
        if decoding.method != "nucleus" or decoding.candidates == 1:
            return [Scored(draft.passages, -float(place), draft.title) for place, draft in enumerate(drafts.texts)]
        if siglip is None:
            fits = np.zeros((len(drafts.window), len(self._lexicon.words)), np.float32)
        else:
            fits = self._lexicon.fits(siglip)
        chances = drafts.plan.maps.chances() if drafts.plan.maps else {}
        scores = self.scores([draft.passages for draft in drafts.texts], fits, chances)
        scored = [Scored(draft.passages, score, draft.title) for draft, score in zip(drafts.texts, scores, strict=True)]
        return sorted(scored, key=lambda draft: -draft.score)

    def scores(
        self, drafts: Sequence[Passages], fits: Float[np.ndarray, "photos words"], chances: Mapping[str, float]
    ) -> list[float]:
        """Returns each draft's agreement with the others, plus its weighted measures.

        Args:
            drafts: The drafts of one window.
            fits: How well each photo shows each word, from `Lexicon.fits`.
            chances: The chance that a person's story would use each concept.
        """
        totals = self.agreement(drafts)
        for index, draft in enumerate(drafts):
            for name, amount in self.measures(draft, fits, chances).items():
                totals[index] += _SIGNS[name] * getattr(self._config, name) * amount
            if len(set(draft)) < len(draft):
                totals[index] -= self._config.repeated_passage
        return totals.tolist()

    def agreement(self, drafts: Sequence[Passages]) -> Float[np.ndarray, " drafts"]:
        """Returns each draft's mean cosine to the others, over n-grams that are weighted by their rarest word."""
        config = self._config
        texts = [words_and_sentence_ends(" ".join(draft)) for draft in drafts]
        words = {word for text in texts for word in text}
        weight = {word: self._lexicon.rarity(word, self._recipe.data) + config.agreement_floor for word in words}
        cosines = np.zeros(len(drafts))
        for order in range(1, config.agreement_order + 1):
            columns: dict[tuple[str, ...], int] = {}
            rows = [[columns.setdefault(gram, len(columns)) for gram in ngrams(text, order)] for text in texts]
            vectors = np.zeros((len(texts), len(columns)))
            for vector, row in zip(vectors, rows, strict=True):
                vector[row] = 1
            vectors *= [max(weight[word] for word in gram) for gram in columns]
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
            cosines += (vectors * (vectors.sum(axis=0) - vectors)).sum(axis=1) / max(len(texts) - 1, 1)
        return cosines / config.agreement_order

    def measures(
        self, draft: Passages, fits: Float[np.ndarray, "photos words"], chances: Mapping[str, float]
    ) -> dict[str, float]:
        """Returns a draft's measures, each summed over its words and divided by its photos.

        A concept counts by its rarity.
        """
        lexicon = self._lexicon
        uses = collections.Counter[int]()
        sums = dict.fromkeys(_SIGNS, 0.0)
        for passage, fit in zip(draft, fits, strict=True):
            tokens = words_and_sentence_ends(passage)
            sums["length"] += len(tokens)
            long_words = [word for word in tokens if word.isalpha() and len(word) >= self._config.unknown_letters]
            sums["unknown"] += sum(word not in lexicon.forms for word in long_words)
            sums["mistaken"] += self._wrong_gender(tokens, fit)
            for concept in lexicon.concepts_of(passage):
                uses[concept] += 1
                rarity = lexicon.rarities[concept]
                if uses[concept] > 1:
                    sums["repeated"] += rarity
                    continue
                sums["expected"] += rarity * chances.get(lexicon.words[concept], 0)
                if self._is_visible[concept]:
                    sums["shown"] += rarity * self._margin(fit[concept] - self._config.shown_above)
                    sums["absent"] += rarity * self._margin(self._config.absent_below - fit[concept])
        return {name: float(total) / len(draft) for name, total in sums.items()}

    def _margin(self, distance: float) -> float:
        return min(max(distance, 0), self._config.max_margin)

    def _wrong_gender(self, tokens: Sequence[str], fit: Float[np.ndarray, " words"]) -> float:
        """Returns how clearly a photo shows a woman if its passage speaks of men alone, and the other way round."""
        ids = self._lexicon.ids
        names_men = not _MALE.isdisjoint(tokens)
        names_women = not _FEMALE.isdisjoint(tokens)
        if names_men == names_women or not {"man", "woman"} <= ids.keys():
            return 0.0
        lean_to_woman = fit[ids["woman"]] - fit[ids["man"]]
        return self._margin((lean_to_woman if names_men else -lean_to_woman) - self._config.absent_below)
