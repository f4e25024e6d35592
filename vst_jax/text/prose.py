"""Text as people read it: capitals, endings, and none of VIST's placeholders for names."""

import re
import unicodedata
from collections.abc import Iterable

from vst_jax.errors import UserError

MAX_CHARACTERS = 100_000
PLACEHOLDERS = frozenset({"[male]", "[female]", "location", "organization"})
FUNCTION_WORDS = frozenset(
    "a an the and or but of to in on at for with from by as i we you he she it they me us him her them my our your his "
    "its their this that there am is are was were be been do does did have has had".split()
)
SENTENCE_END = re.compile(r"""[.!?…]["')]*$""")
_SENTENCE_START = re.compile(r"""(^["'(]?|(?<!\.)[.!?]["')]? ["(]?)([a-z])""")
_WHOLE_SENTENCES = re.compile(r""".* .*[.!?]["')]*(?= )""")


def cleaned(text: str, source: object = "a text") -> str:
    """On one line, with accents composed, and no half of a surrogate pair, which JSON allows and UTF-8 does not.

    Every text of a user's file comes through here first, so one that is too long is refused here, by its `source`.
    """
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{source}: a text of {len(text):,} characters is past the limit of {MAX_CHARACTERS:,}")
    return " ".join(unicodedata.normalize("NFC", text.encode(errors="replace").decode()).split())


def mentions(text: str, phrases: Iterable[str]) -> bool:
    """Says whether a text has any of the phrases as whole words, in any letter case. "Won't" is not "won"."""
    pattern = "|".join(map(re.escape, phrases))
    return bool(pattern) and bool(re.search(rf"\b(?:{pattern})\b(?!'t\b)", text, re.IGNORECASE))


def capitalise(text: str) -> str:
    text = re.sub(r"\bi\b(?!\.e)", "I", text)
    return _SENTENCE_START.sub(lambda match: match[1] + match[2].upper(), text)


def end_sentence(text: str) -> str:
    return text if SENTENCE_END.search(text) else f"{text.rstrip(' ,;:-')}."


def finish(passage: str) -> str:
    """Tidies a passage that a writer made. One that was cut short loses its unfinished sentence, if it has another."""
    passage = re.sub(r" (?=[.,!?;:]+( |$)|(n't|'(s|re|ve|ll|d|m))\b)", "", " ".join(passage.split()))
    if not SENTENCE_END.search(passage) and (whole := _WHOLE_SENTENCES.match(passage)):
        passage = whole[0]
    return capitalise(end_sentence(passage))
