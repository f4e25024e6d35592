"""What the recurrent writers share: a vocabulary of VIST's own tokens."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import Annotated, override

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int
from pydantic import Field, PositiveInt

from vst_jax.config import WINDOW, WriterConfig
from vst_jax.config.settings import DropoutRate
from vst_jax.decoding.rules import Vocabulary
from vst_jax.text import prose, safety, treebank
from vst_jax.types.drafts import Passages
from vst_jax.types.examples import Example
from vst_jax.types.trees import AnyArray
from vst_jax.writers.base import Writer

END = 0  # This token ends a sentence, and also starts the first one.
_UNKNOWN = 1
_MIN_COUNT = 2  # Rarer words share one token, which thereby gets trained too.
_SENTENCE_ENDINGS = (".", "!", "?", "...", "''")
SentenceLength = Annotated[int, Field(ge=8)]


@dataclasses.dataclass(kw_only=True)
class WordWriterConfig(WriterConfig):
    """The settings of any writer with a vocabulary of whole words."""

    vocabulary: PositiveInt = 28_000  # It knows at most this many of the commonest words.
    max_tokens: SentenceLength = 30  # A sentence is cut at this many tokens.
    dropout: DropoutRate = 0.5


def shifted_right(target: Int[AnyArray, "rows length"]) -> Int[Array, "rows length"]:
    """Returns the token before each of the target's, which a decoder reads in training."""
    return jnp.pad(jnp.maximum(target[:, :-1], END), ((0, 0), (1, 0)), constant_values=END)


class WordWriter[Config: WordWriterConfig, Prompt, Target, Constants, Context](
    Writer[Config, Prompt, Target, Constants, Context, Array]
):
    """A writer whose tokens are VIST's lower-cased words and punctuation, and whose cache is one array."""

    @override
    def learn_words(self, training: Sequence[Example]) -> list[str]:
        counts = collections.Counter(word for example in training for word in " ".join(example.tokenised).split())
        commonest = counts.most_common(self.config.vocabulary)
        return ["<the end>", "<a rare word>", *(word for word, count in commonest if count >= _MIN_COUNT)]

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def encode(self, example: Example) -> list[list[int]]:
        """Returns the tokens of an example's five sentences, each with its end. A missing photo's has none."""
        rows = [[*(self._ids.get(word, _UNKNOWN) for word in text.split()), END] for text in example.tokenised]
        return rows + [[]] * (WINDOW - len(rows))

    def decode(self, tokens: Int[np.ndarray, " tokens"]) -> str:
        """Returns one sentence's tokens as prose."""
        return treebank.detokenise(self.words[token] for token in tokens if token > END)

    @override
    def detokenise(self, tokens: Int[np.ndarray, " length"]) -> Passages:
        *sentences, _padding = np.split(tokens, np.flatnonzero(tokens == END))
        return [self.decode(sentence) for sentence in sentences]

    @override
    def vocabulary(self, placeholders: bool) -> Vocabulary:
        banned = np.isin(self.words, [*safety.WORDS, *(() if placeholders else prose.PLACEHOLDERS)])
        banned[_UNKNOWN] = True
        starts_word = np.array([word[0].isalnum() or word in prose.PLACEHOLDERS for word in self.words])
        return Vocabulary.plain(len(self.words), END).replace(
            banned=jnp.asarray(banned),
            starts_word=jnp.asarray(starts_word),
            ends_sentence=jnp.asarray(np.isin(self.words, _SENTENCE_ENDINGS)),
            is_content_word=jnp.asarray(starts_word & ~np.isin(self.words, list(prose.FUNCTION_WORDS))),
        )
