"""Finds what no story may say.

That is guesses at a person that a photo cannot support, slurs, obscenities, insults and violence.
"""

import re

from vst_jax.text import tokenizer
from vst_jax.text.lists import read_words


def _with_s(words: frozenset[str]) -> frozenset[str]:
    return words | {f"{word}s" for word in words}


def _other_plurals(words: frozenset[str]) -> set[str]:
    """Returns the plurals that do not just add an "s"."""
    with_es = {f"{word}es" for word in words if word.endswith(("s", "x", "ch", "sh", "o"))}
    return with_es | {f"{word[:-1]}ies" for word in words if word.endswith("y")}


_GUESSES_AND_ABUSE = read_words("guesses") | read_words("abuse")
_LISTED = _GUESSES_AND_ABUSE | read_words("unkind")
# These are no concepts either. Prepared data depends on them, so other words go into the "unkind" list.
NEVER_CONCEPTS = _with_s(_GUESSES_AND_ABUSE)
WORDS = _with_s(_LISTED) | _other_plurals(_LISTED)
_GUESSES = _with_s(read_words("guesses")) | _other_plurals(read_words("guesses"))

_SKIN_COLOUR_PHRASE = re.compile(
    r"\b(black|white|brown|colou?red|dark.skinned) (m[ae]n|wom[ae]n|boy|girl|guy|lad(y|ie)|"
    r"people|person|kid|child(ren)?|famil(y|ie)|couple)s?\b"
)
_UNKIND_PHRASE = re.compile(
    r"\b((worst|worse|bad|not the best)[ -]looking|better[ -]looking than|hates? (him|her|them|you)|to death)\b"
)


def offends(text: str) -> bool:
    """Says whether a text has a word or a phrase that no story may use."""
    text = text.lower()
    for word in tokenizer.words(text):
        # A quotation mark, a digit or an underscore beside a word does not hide it.
        if not WORDS.isdisjoint(part.strip("'[]0123456789") for part in word.split("_")):
            return True
    return bool(_SKIN_COLOUR_PHRASE.search(text) or _UNKIND_PHRASE.search(text))


def insults_in(text: str) -> list[str]:
    """Returns the listed words of a user's own text. In it, "Christian" or "Chinese New Year" is no guess at anyone."""
    return [word for word in tokenizer.words(text) if offends(word) and word not in _GUESSES]
