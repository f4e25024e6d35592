"""Converts between prose and VIST's lower-cased Treebank tokens."""

import collections
import re
from collections.abc import Iterable, Mapping

from nltk.tokenize.treebank import TreebankWordDetokenizer, TreebankWordTokenizer

from vst_jax.text import prose, tokenizer

_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")
_TREEBANK_QUOTE = re.compile("`` | ''")
_SPLIT_PLACEHOLDER = re.compile(r"\[ (\w+) \]")
_INSIDE_SENTENCE = re.compile("(?<=[a-z,] )")
_DETACHED_FULL_STOP = re.compile(r" \.(?= |$)")

_ABBREVIATIONS = ("mr", "mrs", "ms", "dr", "st", "jr", "mt", "vs")
# The tokeniser takes one sentence at a time, and NLTK's sentence splitter would need a download.
_SENTENCE_BREAK = re.compile(
    "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS) + r"""(?<!\.[a-z]\.)(?:(?<=\.)|(?<=\.["')]))\s+"""
)


def tokenise(text: str) -> list[str]:
    """Returns VIST's tokens for a text, whether it is prose or tokenised already."""
    text = text.translate(_PLAIN_QUOTES).lower()
    text = " ".join(text.split())
    text = _TREEBANK_QUOTE.sub('"', text)

    tokeniser = TreebankWordTokenizer()
    tokens = [token for sentence in _SENTENCE_BREAK.split(text) for token in tokeniser.tokenize(sentence)]
    # The tokeniser makes three tokens of a placeholder such as "[male]", which is one in VIST.
    return _SPLIT_PLACEHOLDER.sub(r"[\1]", " ".join(tokens)).split()


def detokenise(tokens: Iterable[str], names: Mapping[str, str] | None = None) -> str:
    """Returns prose for VIST's tokens. `names` gives the words that keep a capital anywhere."""
    names = names or {}
    words = [names.get(token, token) for token in tokens]
    text = TreebankWordDetokenizer().detokenize(words)
    text = _DETACHED_FULL_STOP.sub(".", text)
    return prose.capitalise(prose.end_sentence(text))


def learn_names(originals: Iterable[str]) -> dict[str, str]:
    """Returns the words that writers mostly capitalise within a sentence, such as "Christmas", by their lower case."""
    counts: collections.Counter[str] = collections.Counter()
    for text in originals:
        # A text typed all in one case says nothing of which words are names.
        if text[:1].isupper() and not text.isupper():
            for match in tokenizer.word_matches(text):
                if _INSIDE_SENTENCE.match(text, match.start()) and match[0].isalpha():
                    counts[match[0]] += 1

    names = {}
    for word, count in sorted(counts.items()):
        lower_case = word.lower()
        if count > 1 + 2 * counts[lower_case]:
            names[lower_case] = word
    return names
