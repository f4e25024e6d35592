"""Finds the names in a user's note, and swaps them for stand-ins while a writer works.

A small writer misspells a name that it has never seen, and cannot copy one in another script. It copies a few familiar
stand-ins without fail. So it reads and writes only those, in training too, and each name is put back as it was typed.
"""

import dataclasses
import re
import string
from collections.abc import Callable, Iterable, Mapping
from typing import Self

from vst_jax.errors import UserError
from vst_jax.text.lists import read_words

# Each is one token, and may be a woman's name, a man's or a place's. Trained writers know these and no others.
STAND_INS = ("Jordan", "Austin", "Madison", "Sydney", "Morgan", "Dakota", "Devon", "Logan")
PROPER_WORDS = read_words("proper_words")
_MARKS = re.escape(string.punctuation + "“”‘’…–—，。、！？")  # noqa: RUF001
# A word is all that lies between two spaces or marks, so that it may be in any script. "O'Brien" and "Jean-Luc" are one
# word each, and the "'s" of "Priya's" is none.
_LETTERS = rf"[^\s{_MARKS}]+"
_WORD = re.compile(rf"{_LETTERS}(?:-{_LETTERS}|['’](?!s\b){_LETTERS})*|(?P<possessive>['’]s\b)")


def names_in(note: str, is_common: Callable[[str], bool]) -> list[str]:
    """Returns the distinct names in a note, in order. Names that follow each other, as in "Ana Silva", are one.

    Args:
        note: A line such as "Priya's 40th, at our office in Leeds".
        is_common: Says whether a lower-case word is one that the writer knows. Any other word counts as a name.
    """
    words = [match for match in _WORD.finditer(note) if not match["possessive"]]
    # In "Our Trip To The Lake", a capital marks no name.
    is_title = len(words) > 2 and not any(word[0][0].islower() and len(word[0]) > 3 for word in words)
    is_title &= sum(word[0][0].isupper() and is_common(word[0].lower()) for word in words) >= len(words) / 2
    spans: list[tuple[int, int]] = []
    for word in words:
        text = word[0]
        before = note[: word.start()].rstrip()
        starts_sentence = not before or before[-1] in ".!?"
        has_telling_capital = text[0].isupper() and not starts_sentence and not is_title
        is_name = has_telling_capital or not is_common(text.lower())
        if not is_name or text.lower() in PROPER_WORDS or not any(map(str.isalnum, text)):
            continue
        start = spans.pop()[0] if spans and note[spans[-1][1] : word.start()] == " " else word.start()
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
