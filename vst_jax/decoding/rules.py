"""What a writer may say next: exactly one passage a photo, no banned token, no repeated phrase."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from vst_jax.arrays import Bool, Float, Int
from vst_jax.models.layers import MASKED

_URGE = (2.0, 0.12)  # Added to the score of a required word at once, and times the square of the tokens before it.
_FORCE = 50.0  # And to the score of its next piece.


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


class Nudges(struct.PyTreeNode):
    """A story's own wishes. Tokens are padded with -1."""

    tokens: Int[Array, "batch passages nudges"]
    amounts: Float[Array, "batch passages nudges"]  # Added to a token's score in that passage; if positive, until used.
    groups: Int[Array, "batch passages nudges"]  # The forms of a word share a number, below that of the nudges.
    required: Int[Array, "batch passages words pieces"]  # Words that a passage cannot end without.


class Rules(struct.PyTreeNode):
    """The rules read a row's tokens alone: first the start token, then those written so far, then -1."""

    vocabulary: Vocabulary
    passages: Int[Array, " batch"]
    min_words: Int[Array, " batch"] | int = 0  # Of a passage.
    reserve: int = struct.field(pytree_node=False, default=1)  # Tokens kept for each passage still to come.
    no_repeat_ngram: int = struct.field(pytree_node=False, default=0)
    repeat_penalty: float = struct.field(pytree_node=False, default=0.0)
    nudges: Nudges | None = None
    open_words: int = struct.field(pytree_node=False, default=0)  # A passage's first sentence has at least so many.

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
        must_end, (story, lane, _) = self.must_end(tokens, position), jnp.indices(tokens.shape, sparse=True)

        def add(scores: Array, chosen: Array, amounts: Array) -> Array:
            return scores.at[story, lane, jnp.where(chosen >= 0, chosen, scores.shape[-1])].add(amounts, mode="drop")

        written, banned = jnp.where(places > 0, tokens, -1), vocabulary.banned
        if self.open_words:
            banned |= vocabulary.ends_sentence & (words < self.open_words)[..., None]
        if self.repeat_penalty:
            uses = (written[..., None] == written[..., None, :]).sum(axis=-1)
            shares = jnp.log1p(self.repeat_penalty * uses) / uses  # Each use of a token brings its share.
            scores = add(scores, written, -shares * vocabulary.content[written])
        if self.nudges is not None:
            passage = jnp.minimum(self.closed(tokens), self.nudges.tokens.shape[1] - 1)
            own = jax.tree.map(lambda x: x[story[..., 0], passage], self.nudges)
            used = (own.tokens[..., None] == written[..., None, :]).any(axis=-1) & (own.tokens >= 0)
            spent = jnp.zeros_like(used).at[story, lane, own.groups].max(used)[story, lane, own.groups]
            as_repeat = jnp.where(used, 0, -jnp.log1p(self.repeat_penalty))  # Another form of a word that was used.
            scores = add(scores, own.tokens, jnp.where(spent & (own.amounts > 0), as_repeat, own.amounts))
            pieces, begun = _next_pieces(jnp.where(places > opened, tokens, -1), position, own.required)
            scores = add(scores, pieces, jnp.where(begun, _FORCE, _URGE[0] + _URGE[1] * (position - opened) ** 2))
            # The sentence stays open too, so that the word is in it and not tacked on.
            lacking = (pieces >= 0).any(axis=-1)
            may_end, banned = may_end & ~lacking, banned | (vocabulary.ends_sentence & lacking[..., None])
        if self.no_repeat_ngram:
            scores = add(scores, jnp.where(self._repeats(tokens, position), tokens, -1), jnp.float32(MASKED))

        is_end = jnp.arange(scores.shape[-1]) == vocabulary.end
        padding = [(0, 0)] * (banned.ndim - 1) + [(0, len(is_end) - banned.shape[-1])]
        banned = jnp.pad(banned, padding, constant_values=True)
        scores = jnp.where(jnp.where(is_end, ~may_end[..., None], banned), MASKED, scores)
        return jnp.where(must_end[..., None], jnp.where(is_end, 0, MASKED), scores)

    def _repeats(self, tokens: Array, position: Array) -> Bool[Array, "batch lanes length"]:
        """Marks each earlier token that came after the same n − 1 tokens as the next one will."""
        places = jnp.arange(tokens.shape[-1])
        same = jnp.broadcast_to((places >= self.no_repeat_ngram - 1) & (places <= position), tokens.shape)
        for back in range(1, self.no_repeat_ngram):
            same &= jnp.roll(tokens, back, axis=-1) == tokens[..., position + 1 - back, None]
        return same


def _next_pieces(
    passage: Int[Array, "batch lanes length"], position: Array, words: Int[Array, "batch lanes words pieces"]
) -> tuple[Int[Array, "batch lanes words"], Bool[Array, "batch lanes words"]]:
    """The next piece of each word that the passage still lacks, or -1; and whether that word is begun."""
    starts_here, pieces = jnp.ones((*words.shape[:-1], passage.shape[-1]), bool), words[..., 0]
    begun = jnp.zeros(pieces.shape, bool)
    for index in range(words.shape[-1]):
        piece = words[..., index]
        if index:
            goes_on = starts_here[..., position + 1 - index] & (piece >= 0)
            pieces, begun = jnp.where(goes_on, piece, pieces), begun | goes_on
        starts_here &= (jnp.roll(passage, -index, axis=-1)[..., None, :] == piece[..., None]) | (piece[..., None] < 0)
    return jnp.where(starts_here.any(axis=-1), -1, pieces), begun
