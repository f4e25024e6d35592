"""Which words of a text are concepts."""

import collections
import functools
import re
from collections.abc import Iterable, Mapping

import simplemma
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from vst_jax.text import safety
from vst_jax.text.prose import PLACEHOLDERS

_WORD = re.compile(r"\[\w+\]|\w+(?=n't)|n't|'\w+|\w+")
# Things one can photograph, which scikit-learn's list happens to hold.
_STOP_WORDS = ENGLISH_STOP_WORDS - {"fire", "mill", "show"} | {"ca", "wo", "gon", "na"}
_EXCLUDED = _STOP_WORDS | safety.NEVER_CONCEPTS | PLACEHOLDERS
_MENDED = {  # simplemma's lemmas that are no word, or the wrong one: it takes "singing" for a form of "singe".
    **{f"{verb}e": verb for verb in "craft cross fix grow guard mix play sing swing thank think".split()},
    **{"gan": "go", "graffito": "graffiti", "leu": "lei", "memorabile": "memorabilia", "opus": "opera"},
    **{"preferr": "prefer", "shelve": "shelf", "sunglass": "sunglasses", "veggy": "veggie"},
}


@functools.cache
def concept(word: str) -> str | None:
    """The lemma of a lower-case word, or None for a stop word, a placeholder or a number."""
    if not word.isalpha() or len(word) < 2 or word in _EXCLUDED:
        return None
    lemma = simplemma.lemmatize(word, lang="en").lower()
    lemma = _MENDED.get(lemma, lemma)
    return lemma if lemma.isalpha() and lemma not in _EXCLUDED else None


def concepts_in(text: str) -> list[str]:
    """The distinct concepts of a text, tokenised or not, in order."""
    return list(dict.fromkeys(filter(None, map(concept, _WORD.findall(text.lower())))))


def count_concepts(texts: Iterable[str]) -> collections.Counter[str]:
    """How many of the texts use each concept."""
    return collections.Counter(word for text in texts for word in concepts_in(text))


def known_forms(texts: Iterable[str], ids: Mapping[str, int]) -> dict[str, int]:
    """The concepts, and each word that the texts use twice, with its concept's id or -1."""
    counts = collections.Counter(word for text in texts for word in re.findall("[a-z]+", text.lower()))
    return {word: ids.get(concept(word) or "", -1) for word, count in sorted(counts.items()) if count > 1} | dict(ids)
