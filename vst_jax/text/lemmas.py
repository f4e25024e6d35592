"""Finds the words of a text that are concepts."""

import collections
import functools
from collections.abc import Iterable, Mapping

import simplemma
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from vst_jax.text import safety, tokenizer
from vst_jax.text.prose import PLACEHOLDERS

# One can photograph these things, though scikit-learn's list happens to hold them.
_NOT_STOP_WORDS = {"fire", "mill", "show"}
# Tokenising leaves these of "can't", "won't" and "gonna".
_FRAGMENTS = {"ca", "wo", "gon", "na"}
_STOP_WORDS = (ENGLISH_STOP_WORDS - _NOT_STOP_WORDS) | _FRAGMENTS
_EXCLUDED = _STOP_WORDS | safety.NEVER_CONCEPTS | PLACEHOLDERS

# Some of simplemma's lemmas are no word, or the wrong one: it takes "singing" for a form of "singe".
_CORRECTED_LEMMAS = {
    "crafte": "craft",
    "crosse": "cross",
    "fixe": "fix",
    "gan": "go",
    "graffito": "graffiti",
    "growe": "grow",
    "guarde": "guard",
    "leu": "lei",
    "memorabile": "memorabilia",
    "mixe": "mix",
    "opus": "opera",
    "playe": "play",
    "preferr": "prefer",
    "shelve": "shelf",
    "singe": "sing",
    "sunglass": "sunglasses",
    "swinge": "swing",
    "thanke": "thank",
    "thinke": "think",
    "veggy": "veggie",
}


@functools.cache
def concept(word: str) -> str | None:
    """Returns the lemma of a lower-case word, or None for a stop word, a placeholder or a number."""
    if not word.isalpha() or len(word) < 2 or word in _EXCLUDED:
        return None
    lemma = simplemma.lemmatize(word, lang="en").lower()
    lemma = _CORRECTED_LEMMAS.get(lemma, lemma)
    if not lemma.isalpha() or lemma in _EXCLUDED:
        return None
    return lemma


def concepts_in(text: str) -> list[str]:
    """Returns the distinct concepts of a text, tokenised or not, in order."""
    lemmas = [concept(word) for word in tokenizer.words(text)]
    return [lemma for lemma in dict.fromkeys(lemmas) if lemma]


def concept_ids(text: str, ids: Mapping[str, int]) -> list[int]:
    """Returns the id of each distinct concept of a text that has one in `ids`, in order."""
    return [ids[word] for word in concepts_in(text) if word in ids]


def count_concepts(texts: Iterable[str]) -> collections.Counter[str]:
    """Returns how many of the texts use each concept."""
    return collections.Counter(word for text in texts for word in concepts_in(text))


def known_forms(texts: Iterable[str], ids: Mapping[str, int]) -> dict[str, int]:
    """Returns the concepts in `ids`, and each word that the texts use twice or more, with its concept's id or -1."""
    counts = collections.Counter(word for text in texts for word in tokenizer.words(text) if word.isalpha())
    repeated = sorted(word for word, count in counts.items() if count > 1)
    forms = {word: ids.get(concept(word) or "", -1) for word in repeated}
    return forms | dict(ids)
