"""What a writer may say next: exactly one passage a photo, no banned token, no repeated phrase."""

import jax.numpy as jnp
from flax import struct
from jax import Array

from vst_jax.arrays import Bool, Float, Int
from vst_jax.models.layers import MASKED


class Vocabulary(struct.PyTreeNode):
    """What the rules need to know of each token."""

    end: int = struct.field(pytree_node=False)  # Closes a passage.
    banned: Bool[Array, " vocabulary"]
    starts_word: Bool[Array, " vocabulary"]
    ends_sentence: Bool[Array, " vocabulary"]  # Only these may come before `end`.
    content: Bool[Array, " vocabulary"]  # Words that are not function words.

    @classmethod
    def plain(cls, size: int, end: int) -> "Vocabulary":
        """Every token is a word, and a passage may end anywhere."""
        return cls(end, jnp.zeros(size, bool), *[jnp.ones(size, bool)] * 3)


class Rules(struct.PyTreeNode):
    """The rules read a row's tokens alone: first the start token, then those written so far, then -1."""

    vocabulary: Vocabulary
    passages: Int[Array, " batch"]
    min_words: Int[Array, " batch"] | int = 0  # Of a passage.
    reserve: int = struct.field(pytree_node=False, default=1)  # Tokens kept for each passage still to come.
    no_repeat_ngram: int = struct.field(pytree_node=False, default=0)

    def closed(self, tokens: Int[Array, "batch lanes length"]) -> Int[Array, "batch lanes"]:
        return (tokens[..., 1:] == self.vocabulary.end).sum(axis=-1)

    def finished(self, tokens: Int[Array, "batch lanes length"]) -> Bool[Array, "batch lanes"]:
        return self.closed(tokens) >= self.passages[:, None]

    def must_end(self, tokens: Int[Array, "batch lanes length"], position: Array) -> Bool[Array, "batch lanes"]:
        to_come = self.passages[:, None] - self.closed(tokens) - 1
        return position + 1 >= tokens.shape[-1] - 1 - to_come * self.reserve

    def apply(
        self, scores: Float[Array, "batch lanes vocabulary"], tokens: Int[Array, "batch lanes length"], position: Array
    ) -> Float[Array, "batch lanes vocabulary"]:
        """Masks the scores of the token that will follow `tokens[..., position]`."""
        vocabulary, places = self.vocabulary, jnp.arange(tokens.shape[-1])
        opened = jnp.where(tokens == vocabulary.end, places, 0).max(axis=-1, keepdims=True)
        words = (vocabulary.starts_word[tokens] & (places > opened) & (places <= position)).sum(axis=-1)
        may_end = vocabulary.ends_sentence[tokens[..., position]] & (words >= jnp.reshape(self.min_words, (-1, 1)))
        must_end = self.must_end(tokens, position)

        is_end = jnp.arange(scores.shape[-1]) == vocabulary.end
        banned = jnp.pad(vocabulary.banned, (0, len(is_end) - len(vocabulary.banned)), constant_values=True)
        scores = jnp.where(jnp.where(is_end, ~may_end[..., None], banned), MASKED, scores)
        scores = jnp.where(must_end[..., None], jnp.where(is_end, 0, MASKED), scores)
        if not self.no_repeat_ngram:
            return scores
        repeats = self._repeats(tokens, position) & ~must_end[..., None]
        story, lane, _ = jnp.indices(tokens.shape, sparse=True)
        return scores.at[story, lane, jnp.where(repeats, tokens, scores.shape[-1])].set(MASKED, mode="drop")

    def _repeats(self, tokens: Array, position: Array) -> Bool[Array, "batch lanes length"]:
        """Marks each earlier token that came after the same n − 1 tokens as the next one will."""
        places = jnp.arange(tokens.shape[-1])
        same = jnp.broadcast_to((places >= self.no_repeat_ngram - 1) & (places <= position), tokens.shape)
        for back in range(1, self.no_repeat_ngram):
            same &= jnp.roll(tokens, back, axis=-1) == tokens[..., position + 1 - back, None]
        return same
