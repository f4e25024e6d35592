"""What the RNN writers share: a vocabulary of VIST's own tokens."""

import collections
import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from vst_jax.components.component import Stage
from vst_jax.data.batches import Example
from vst_jax.decoding.rules import Vocabulary
from vst_jax.models.rnn_writer import END
from vst_jax.parallel.devices import Batch
from vst_jax.text import prose, safety, treebank
from vst_jax.writers import Writer

_UNKNOWN = 1
_MIN_COUNT = 2  # Rarer words share one token, which thereby gets trained too.
_ENDINGS = (".", "!", "?", "...", "''")


class WordWriter(Writer):
    """A writer of VIST's own tokens, trained in one stage."""

    def learn_words(self, training: Sequence[Example]) -> list[str]:
        counts = collections.Counter(word for story in training for word in " ".join(story["sentences"]).split())
        common = counts.most_common(self.recipe.writer.vocabulary)
        return ["<the end>", "<a rare word>", *(word for word, count in common if count >= _MIN_COUNT)]

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def stages(self) -> list[Stage]:
        return [Stage("writer", self.recipe.writer.schedule)]

    def token_rows(self, batch: Batch) -> list[list[list[int]]]:
        """Each story's sentences, each with its end; none for a photo that is not there."""
        return [
            [
                [*(self._ids.get(word, _UNKNOWN) for word in text.split()), END] if present else []
                for text, present in zip(story, mask, strict=True)
            ]
            for story, mask in zip(batch["sentences"], batch["photo_mask"], strict=True)
        ]

    def spelled(self, tokens: np.ndarray) -> str:
        return treebank.detokenise(self.words[token] for token in tokens if token > END)

    def vocabulary(self, placeholders: bool) -> Vocabulary:
        banned = np.isin(self.words, [*safety.WORDS, *(() if placeholders else prose.PLACEHOLDERS)])
        banned[_UNKNOWN] = True
        starts_word = np.array([word[0].isalnum() or word in prose.PLACEHOLDERS for word in self.words])
        plain = Vocabulary.plain(len(self.words), END)
        return plain.replace(
            banned=jnp.asarray(banned),
            starts_word=jnp.asarray(starts_word),
            ends_sentence=jnp.asarray(np.isin(self.words, _ENDINGS)),
            is_content_word=jnp.asarray(starts_word & ~np.isin(self.words, list(prose.FUNCTION_WORDS))),
        )
