"""Finds the names in a user's note, and swaps them for stand-ins while a writer works.

A small writer misspells a name that it has never seen, and cannot copy one in another script. It copies a few familiar
stand-ins without fail. So it reads and writes only those, in training too, and each name is put back as it was typed.
"""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Self

from vst_jax.errors import UserError
from vst_jax.text.lists import read_words

# Each is one token, and may be a woman's name, a man's or a place's. Trained writers know these and no others.
STAND_INS = ("Jordan", "Austin", "Madison", "Sydney", "Morgan", "Dakota", "Devon", "Logan")
PROPER_WORDS = read_words("proper_words")
# "O'Brien" and "Jean-Luc" are one word each, and the "'s" of "Priya's" is part of none.
_WORD = re.compile(r"(?<![^\s'-])(?<!\S')[^\s'-]+(?:-[^\s'-]+|'(?!s\b)[^\s'-]+)*")
_SENTENCE_START = re.compile(r"(?:^|[!?]|(?<!\bDr)(?<!\bMr)(?<!\bMs)(?<!\bSt)(?<!\bMrs)\.)\W*$")
# These follow a name far more often than they follow the first word of a sentence.
_AFTER_NAME = re.compile(r"'s\b|(?: and| &|,) [A-Z]| turn(?:s|ed|ing) \d")
# The last few come in a request to the writer, as in "present tense, please", and so in no story.
_NO_NAME = re.compile(r"I'|New Year|(?i:third person|person|present tense|tense|please)\b")
_MIN_TITLE_WORDS = 4


def with_plain_apostrophes(text: str) -> str:
    """Returns a text with ' for the curly apostrophe that phones type."""
    return text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _words(note: str) -> list[re.Match[str]]:
    """Returns a note's words, in any script. Unlike `\\w`, a word here has its combining marks."""
    kept = [char if unicodedata.category(char)[0] in "LMN" or char in "'-" else " " for char in note]
    return list(_WORD.finditer("".join(kept)))


def names_in(note: str, is_common: Callable[[str], bool]) -> list[str]:
    """Returns the distinct names in a note, in order. Names that follow each other, as in "Ana Silva", are one.

    Args:
        note: A line such as "Priya's 40th, at our office in Leeds".
        is_common: Says whether a word is an ordinary one that the writer knows. Any other counts as a name.
    """
    plain = with_plain_apostrophes(note)
    words = [word for word in _words(plain) if word[0].lower() not in PROPER_WORDS]
    # In "Our Trip To The Lake", a capital marks no name.
    capitalised = sum(word[0][0].isupper() and is_common(word[0]) for word in words)
    is_title = len(words) >= _MIN_TITLE_WORDS and capitalised > len(words) / 2

    def is_name(word: re.Match[str]) -> bool:
        if _NO_NAME.match(plain, word.start()):
            return False
        if not is_common(word[0]) or word[0] in STAND_INS:
            return True
        before = plain[: word.start()]
        if not word[0][0].isupper() or is_title or before.endswith("'s "):
            return False
        return not _SENTENCE_START.search(before) or bool(_AFTER_NAME.match(plain, word.end()))

    spans: list[tuple[int, int]] = []
    for word in filter(is_name, words):
        start = word.start()
        if spans and note[spans[-1][1] : start] == " " and note[spans[-1][0]].islower() == note[start].islower():
            start, _ = spans.pop()
        spans.append((start, word.end()))
    return list(dict.fromkeys(note[start:end] for start, end in spans))


def _replaced(text: str, replacements: Mapping[str, str]) -> str:
    """Replaces whole words and phrases, all in one pass, so that no replacement is replaced again."""
    if not replacements:
        return text
    longest_first = sorted(replacements, key=len, reverse=True)
    pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)"
    return re.sub(pattern, lambda match: replacements[match[0]], text)


@dataclasses.dataclass(frozen=True)
class Aliases:
    """The stand-in of each of a story's names."""

    stand_ins: dict[str, str]

    @classmethod
    def of(cls, names: Iterable[str]) -> Self:
        """Gives each distinct name a stand-in, in order."""
        distinct = list(dict.fromkeys(names))
        if len(distinct) > len(STAND_INS):
            raise UserError(
                f"a story takes at most {len(STAND_INS)} names and rare words, and this one has {', '.join(distinct)}"
            )
        return cls(dict(zip(distinct, STAND_INS, strict=False)))

    def hide(self, text: str) -> str:
        """Returns a text with stand-ins in place of the names."""
        return _replaced(text, self.stand_ins)

    def restore(self, text: str) -> str:
        """Returns a text with the names, as they were typed, in place of their stand-ins."""
        return _replaced(text, {stand_in: name for name, stand_in in self.stand_ins.items()})
