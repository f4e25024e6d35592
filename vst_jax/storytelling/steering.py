"""Words and phrases that a user wants in a story, or out of it."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.errors import UserError
from vst_jax.text import prose, safety
from vst_jax.types.options import MAX_INCLUDED

Words = str | Iterable[str]  # A string holds words or phrases between commas.

MAX_EXCLUDED = 50  # For a story.
_WORD = r"[^\W\d_]+(?:[-'][^\W\d_]+)*"
_ENTRY = re.compile(rf"({_WORD}(?: {_WORD})*)(?:@(\d+))?")
_SEPARATOR = re.compile(r",|(?<=\d)\s")  # A photo's number ends an entry too.


def _entries(words: Words, flag: str) -> list[tuple[str, str | None]]:
    """Returns each distinct word or phrase, with the number after its @ if it has one."""
    texts = [words] if isinstance(words, str) or not isinstance(words, Iterable) else list(words)
    if others := [text for text in texts if not isinstance(text, str)]:
        raise UserError(f"{flag}: takes words, and {others[0]!r} is none")
    entries = []
    for entry in filter(None, (prose.cleaned(part, flag) for text in texts for part in _SEPARATOR.split(text))):
        match = _ENTRY.fullmatch(entry)
        if not match or (match[2] and flag != "include"):
            raise UserError(f"{flag}: {entry!r} is not a word or a phrase{', or WORD@PHOTO' * (flag == 'include')}")
        entries.append((match[1], match[2]))
    return list(dict.fromkeys(entries))


def plain_words(words: Words, flag: str) -> list[str]:
    """Returns a list's entries, or the single words of a string."""
    return [phrase for phrase, _ in _entries(words.split() if isinstance(words, str) else words, flag)]


@dataclasses.dataclass(frozen=True)
class Steering:
    lexicon: Lexicon
    included: list[tuple[str, int | None]]  # Each word, and its photo if the user named one.
    excluded: list[str]  # With all the forms that the lexicon knows.

    @classmethod
    def parse(cls, lexicon: Lexicon, include: Words, exclude: Words) -> Self:
        unwanted = {phrase for phrase, _ in _entries(exclude, "exclude")}
        if len(unwanted) > MAX_EXCLUDED:
            raise UserError(f"exclude takes at most {MAX_EXCLUDED} words, not {len(unwanted)}")
        unwanted |= {form for phrase in unwanted for form in lexicon.all_forms(phrase.lower())}
        included = [(word, int(photo) - 1 if photo else None) for word, photo in _entries(include, "include")]
        for word, _ in included:
            if prose.mentions(word, unwanted) or safety.offends(word):
                raise UserError(f"include: {word!r} is excluded, by you or as a word that the model never uses")
        return cls(lexicon, included, sorted(unwanted))

    def _concept(self, word: str) -> int:
        return self.lexicon.forms.get(word.lower(), -1)

    @property
    def excluded_ids(self) -> list[int]:
        return sorted({self._concept(word) for word in self.excluded} - {-1})

    def placed(self, fits: Float[np.ndarray, "photos words"], shown: list[int]) -> list[list[str]]:
        """For each photo, the words to include. A word goes to the `shown` photo with room that it fits best."""
        words: list[list[str]] = [[] for _ in fits]
        for word, photo in sorted(self.included, key=lambda pair: pair[1] is None):
            if photo is None:
                load = np.array(list(map(len, words)))
                fit = fits[:, self._concept(word)] if self._concept(word) >= 0 else 0
                has_room = (load < MAX_INCLUDED) & np.isin(range(len(fits)), shown)
                photo = int(np.where(has_room, fit - load, -np.inf).argmax())
            if not 0 <= photo < len(words):
                raise UserError(f"include: {word}@{photo + 1} names no photo; there are {len(words)}")
            if photo not in shown:
                raise UserError(f"include: no room for {word!r}, since photo {photo + 1} shows nothing")
            if len(words[photo]) == MAX_INCLUDED:
                raise UserError(f"include: no room for {word!r}; a photo takes at most {MAX_INCLUDED} words")
            words[photo].append(word)
        return words

    def seeded(self, tags: Int[np.ndarray, "photos tags"], placed: list[list[str]]) -> Int[np.ndarray, "photos tags"]:
        """Included concepts lead their photos' seeds, so that the graph brings in what goes with them."""
        rows = (
            [*(self._concept(word) for word in words if self._concept(word) >= 0), *row]
            for words, row in zip(placed, tags.tolist(), strict=True)
        )
        return np.array([[*dict.fromkeys(row), *[-1] * tags.shape[1]][: tags.shape[1]] for row in rows], np.int32)
