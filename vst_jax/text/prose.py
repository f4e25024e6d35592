"""Tidies text for people to read, with capitals and endings, and lists VIST's placeholders for names."""

import re
import unicodedata
from collections.abc import Iterable

from vst_jax.errors import UserError
from vst_jax.text.lists import read_words

MAX_CHARACTERS = 100_000
PLACEHOLDERS = frozenset({"[male]", "[female]", "location", "organization"})
FUNCTION_WORDS = read_words("function_words")
SENTENCE_END = re.compile(r"""[.!?…]["')]*$""")

# The groups are what leads up to a sentence, and its first letter. An ellipsis does not end a sentence here.
_SENTENCE_START = re.compile(r"""(^["'(]?|(?<!\.)[.!?]["')]? ["(]?)([a-z])""")
_WHOLE_SENTENCES = re.compile(r""".* .*[.!?]["')]*(?= )""")
_PRONOUN_I = re.compile(r"\bi\b(?!\.e)")
# Tokenised text has a space before punctuation, and before the second half of a contraction.
_TOKENISER_SPACE = re.compile(r" (?=[.,!?;:]+( |$)|(n't|'(s|re|ve|ll|d|m))\b)")


def cleaned(text: str, source: object = "a text") -> str:
    """Returns a text on one line, with its accents composed, and fit to be written as UTF-8.

    Every text of a user's file comes through here first, so one that is too long is refused here, by its `source`.
    """
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{source}: a text of {len(text):,} characters is past the limit of {MAX_CHARACTERS:,}")
    # JSON allows half of a surrogate pair, and UTF-8 does not.
    encodable = text.encode(errors="replace").decode()
    composed = unicodedata.normalize("NFC", encodable)
    return " ".join(composed.split())


def mentions(text: str, phrases: Iterable[str]) -> bool:
    """Says whether a text has any of the phrases as whole words, in any letter case. "Won't" is not "won"."""
    any_phrase = "|".join(re.escape(phrase) for phrase in phrases)
    if not any_phrase:
        return False
    return bool(re.search(rf"(?<!\w)(?:{any_phrase})(?!\w|'t\b)", text, re.IGNORECASE))


def capitalise(text: str) -> str:
    """Returns a text with a capital for the pronoun "I", and at the start of each sentence."""
    text = _PRONOUN_I.sub("I", text)
    return _SENTENCE_START.sub(lambda match: match[1] + match[2].upper(), text)


def end_sentence(text: str) -> str:
    """Returns a text with a full stop, unless it already ends as a sentence does."""
    if SENTENCE_END.search(text):
        return text
    return text.rstrip(" ,;:-") + "."


def finish(passage: str) -> str:
    """Tidies a passage that a writer made. One that was cut short loses its unfinished sentence, if it has another."""
    passage = " ".join(passage.split())
    passage = _TOKENISER_SPACE.sub("", passage)
    if not SENTENCE_END.search(passage):
        whole_sentences = _WHOLE_SENTENCES.match(passage)
        if whole_sentences:
            passage = whole_sentences[0]
    return capitalise(end_sentence(passage))
