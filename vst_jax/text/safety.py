"""Finds what no story may say.

That is guesses at a person that a photo cannot support, slurs, obscenities, insults and violence.
"""

import re

from vst_jax.text.lists import read_words


def _with_plurals(words: frozenset[str]) -> frozenset[str]:
    return words | {f"{word}s" for word in words}


# These are no concepts either. Prepared data depends on them, so other words go into the "unkind" list.
NEVER_CONCEPTS = _with_plurals(read_words("guesses") | read_words("abuse"))
WORDS = NEVER_CONCEPTS | _with_plurals(read_words("unkind"))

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
    words = re.findall(r"[a-z]+", text)
    if not WORDS.isdisjoint(words):
        return True
    return bool(_SKIN_COLOUR_PHRASE.search(text) or _UNKIND_PHRASE.search(text))
