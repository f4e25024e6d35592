"""Between prose and VIST's lower-cased Treebank tokens."""

import collections
import re
from collections.abc import Iterable, Mapping

from nltk.tokenize.treebank import TreebankWordDetokenizer, TreebankWordTokenizer

from vst_jax.text import prose

_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")
_ABBREVIATIONS = ("mr", "mrs", "ms", "dr", "st", "jr", "mt", "vs")
# The tokeniser takes one sentence at a time, and NLTK's sentence splitter would need a download.
_SENTENCE_BREAK = re.compile(
    "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS) + r"""(?<!\.[a-z]\.)(?:(?<=\.)|(?<=\.["')]))\s+"""
)


def tokenise(text: str) -> list[str]:
    """VIST's tokens for a text, whether it is prose or tokenised already."""
    text = " ".join(text.translate(_PLAIN_QUOTES).lower().split())
    sentences = _SENTENCE_BREAK.split(re.sub("`` | ''", '"', text))
    joined = " ".join(token for sentence in sentences for token in TreebankWordTokenizer().tokenize(sentence))
    return re.sub(r"\[ (\w+) \]", r"[\1]", joined).split()


def detokenise(tokens: Iterable[str], names: Mapping[str, str] | None = None) -> str:
    """Prose for VIST's tokens. `names` gives the words that keep a capital anywhere."""
    spelled = [names.get(token, token) for token in tokens] if names else list(tokens)
    text = re.sub(r" \.(?= |$)", ".", TreebankWordDetokenizer().detokenize(spelled))
    return prose.capitalise(prose.end_sentence(text))


def learn_names(originals: Iterable[str]) -> dict[str, str]:
    """The words that writers mostly capitalise within a sentence, such as "Christmas"."""
    typed = (text for text in originals if text[:1].isupper() and not text.isupper())
    counts = collections.Counter(word for text in typed for word in re.findall(r"(?<=[a-z,] )[A-Za-z]+", text))
    return {word.lower(): word for word, count in sorted(counts.items()) if count > 1 + 2 * counts[word.lower()]}
