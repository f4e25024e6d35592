"""Which words of a text are concepts."""

import collections
import functools
import re
from collections.abc import Iterable

import simplemma
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from vst_jax.concepts.prose import PLACEHOLDERS

_WORD = re.compile(r"\[\w+\]|\w+(?=n't)|n't|'\w+|\w+")
# Things one can photograph, which scikit-learn's list happens to hold.
_STOP_WORDS = ENGLISH_STOP_WORDS - {"fire", "mill", "show"} | {"ca", "wo", "gon", "na"}
# A photo does not show these of a person, so no tag or plan may guess at them.
_SENSITIVE = frozenset(
    "african arab asian caucasian chinese christian ethnic gay hindu hispanic indian japanese jew jewish korean "
    "latino lesbian mexican muslim oriental".split()
)
_EXCLUDED = _STOP_WORDS | _SENSITIVE | PLACEHOLDERS


@functools.cache
def concept(word: str) -> str | None:
    """The lemma of a lower-case word, or None for a stop word, a placeholder or a number."""
    if not word.isalpha() or len(word) < 2 or word in _EXCLUDED:
        return None
    lemma = simplemma.lemmatize(word, lang="en").lower()
    return lemma if lemma.isalpha() and lemma not in _EXCLUDED else None


def concepts_in(text: str) -> list[str]:
    """The distinct concepts of a text, tokenised or not, in order."""
    return list(dict.fromkeys(filter(None, map(concept, _WORD.findall(text.lower())))))


def count_concepts(texts: Iterable[str]) -> collections.Counter[str]:
    """How many of the texts use each concept."""
    return collections.Counter(word for text in texts for word in concepts_in(text))
