"""Reads the words and phrases that a user wants in a story or out of it, and finds a photo for each."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from vst_jax.concepts import tagger
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.errors import UserError
from vst_jax.text import prose, safety
from vst_jax.types.options import MAX_INCLUDED, Concepts

Words = str | Iterable[str]  # A string holds words or phrases between commas.
MAX_EXCLUDED = 50  # A story can keep out this many words or phrases.
_ENTRY = re.compile(r"([^@]+)(?:@(\d+))?")
_BETWEEN_WORDS = re.compile("[-' \N{RIGHT SINGLE QUOTATION MARK}]|\\. ")
_SEPARATOR = re.compile(r",|(?<=\d)\s")  # A photo's number ends an entry too.


class Entry(NamedTuple):
    """A word or a phrase, and the place of its photo if the user named one."""

    phrase: str
    photo: int | None


def _is_phrase(text: str) -> bool:
    """Says whether a text is words in any script, as "O'Brien" and "St. Louis" are. A word has its combining marks."""
    words = _BETWEEN_WORDS.split(text)
    return all(words) and all(unicodedata.category(char)[0] in "LM" for char in "".join(words))


def _entries(words: Words, flag: str) -> list[Entry]:
    """Returns the distinct entries of an option. Only those of `include` may name a photo, as in "cake@2"."""
    texts = [words] if isinstance(words, str) or not isinstance(words, Iterable) else list(words)
    for text in texts:
        if not isinstance(text, str):
            raise UserError(f"{flag}: takes words, and {text!r} is none")
    parts = [prose.cleaned(part, flag) for text in texts for part in _SEPARATOR.split(text)]
    entries = []
    for part in filter(None, parts):
        match = _ENTRY.fullmatch(part)
        if not match or not _is_phrase(match[1]) or (match[2] and flag != "include"):
            other_form = ", or WORD@PHOTO" if flag == "include" else ""
            raise UserError(f"{flag}: {part!r} is not a word or a phrase{other_form}")
        entries.append(Entry(match[1], int(match[2]) - 1 if match[2] else None))
    return list(dict.fromkeys(entries))


def parse_plan(plan: Iterable[Words]) -> Concepts:
    """Returns the concepts of a plan that a user gave. For a photo, that is a list or a string of single words."""
    concepts = []
    for words in plan:
        entries = _entries(words.split() if isinstance(words, str) else words, "plan")
        for entry in entries:
            if safety.offends(entry.phrase):
                raise UserError(f"plan: {entry.phrase!r} is a word that the model never uses")
        concepts.append([entry.phrase for entry in entries])
    return concepts


@dataclasses.dataclass(frozen=True)
class Steering:
    """What a user includes and excludes, for any album."""

    lexicon: Lexicon
    included: list[Entry]
    excluded: list[str]  # The words have all the forms that the lexicon knows.

    @classmethod
    def parse(cls, lexicon: Lexicon, include: Words, exclude: Words) -> Self:
        """Reads the two options, and refuses a word that is both wanted and unwanted."""
        excluded = {entry.phrase for entry in _entries(exclude, "exclude")}
        count = len({lexicon.all_forms(phrase.lower())[0] for phrase in excluded})  # A word's forms count as one.
        if count > MAX_EXCLUDED:
            raise UserError(f"exclude takes at most {MAX_EXCLUDED} words, not {count}")
        excluded |= {form for phrase in excluded for form in lexicon.all_forms(phrase.lower())}
        included = _entries(include, "include")
        for phrase, _ in included:
            if prose.mentions(phrase, excluded) or safety.offends(phrase):
                raise UserError(f"include: {phrase!r} is excluded, by you or as a word that the model never uses")
        return cls(lexicon, included, sorted(excluded))

    def place(self, fits: Float[np.ndarray, "photos words"], to_write: list[int]) -> Concepts:
        """Returns the phrases that each photo's passage must have.

        A phrase for which the user named no photo goes to the photo with room that it fits best. Only those of
        `to_write` get a new passage.
        """
        phrases: Concepts = [[] for _ in fits]
        named_first = sorted(self.included, key=lambda entry: entry.photo is None)
        for phrase, named_photo in named_first:
            photo = self._best_photo(phrase, fits, to_write, phrases) if named_photo is None else named_photo
            if not 0 <= photo < len(phrases):
                raise UserError(f"include: {phrase}@{photo + 1} names no photo; there are {len(phrases)}")
            if photo not in to_write:
                raise UserError(f"include: no room for {phrase!r}, since photo {photo + 1} shows nothing or is kept")
            if len(phrases[photo]) == MAX_INCLUDED:
                raise UserError(f"include: no room for {phrase!r}; a photo takes at most {MAX_INCLUDED} words")
            phrases[photo].append(phrase)
        return phrases

    def _best_photo(
        self, phrase: str, fits: Float[np.ndarray, "photos words"], to_write: list[int], placed: Concepts
    ) -> int:
        concept = self.lexicon.concept_id(phrase.lower())
        fit = fits[:, concept] if concept >= 0 else 0
        load = np.array([len(phrases) for phrases in placed])
        has_room = (load < MAX_INCLUDED) & np.isin(range(len(fits)), to_write)
        return int(np.where(has_room, fit - load, -np.inf).argmax())

    def lead_tags(self, tags: Int[np.ndarray, "photos tags"], placed: Concepts) -> Int[np.ndarray, "photos tags"]:
        """Puts each photo's included concepts before its tags, so that the graph brings in what goes with them."""
        return tagger.led_by([[self.lexicon.concept_id(phrase.lower()) for phrase in row] for row in placed], tags)
