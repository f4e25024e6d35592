"""The one way in which a text is split into words. It gives the same words for prose and for VIST's tokens.

A word is a run of letters and digits, a clitic such as "n't" or "'s", or one of VIST's placeholders such as "[male]".
The vocabulary of prepared data depends on this pattern.
"""

import re
from collections.abc import Iterator

_WORD = re.compile(r"\[\w+\]|\w+(?=n't)|n't|'\w+|\w+")
_WORD_OR_SENTENCE_END = re.compile(rf"{_WORD.pattern}|[.!?]")


def words(text: str) -> list[str]:
    """Returns a text's words, in lower case."""
    return _WORD.findall(text.lower())


def words_and_sentence_ends(text: str) -> list[str]:
    """Returns a text's words in lower case, with each full stop, exclamation mark and question mark among them."""
    return _WORD_OR_SENTENCE_END.findall(text.lower())


def word_matches(text: str) -> Iterator[re.Match[str]]:
    """Yields each word as it is written, with its place in the text."""
    return _WORD.finditer(text)


def pieces(text: str) -> list[str]:
    """Cuts a text into its words and what lies between them, so that the pieces joined are the text."""
    return [piece for piece in re.split(f"({_WORD.pattern})", text) if piece]
