"""The rules that decoding follows: exactly one passage for each photo, and a list of logit processors."""

from collections.abc import Sequence
from typing import Protocol, Self

import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.nn.layers import MASKED


class Vocabulary(struct.PyTreeNode):
    """The facts about each token that the logit processors need."""

    end: int = struct.field(pytree_node=False)  # The token that closes a passage.
    banned: Bool[Array, " vocabulary"]
    starts_word: Bool[Array, " vocabulary"]
    continues_word: Bool[Array, " vocabulary"]  # Joins the word before it, as the "s" of "Johns" does.
    ends_sentence: Bool[Array, " vocabulary"]
    is_content_word: Bool[Array, " vocabulary"]  # Starts a word that is no function word.
    lower_case: Int[Array, " vocabulary"]  # The same text in lower case if that is a token, and else the token itself.

    @classmethod
    def plain(cls, size: int, end: int) -> Self:
        """Returns a vocabulary in which every token is a whole word, and a passage may end anywhere."""
        no_token = jnp.zeros(size, bool)
        return cls(
            end,
            banned=no_token,
            starts_word=~no_token,
            continues_word=no_token,
            ends_sentence=~no_token,
            is_content_word=~no_token,
            lower_case=jnp.arange(size),
        )

    def count_passages(self, tokens: Int[Array, "batch samples length"]) -> Int[Array, "batch samples"]:
        """Counts the passages that each sample has closed. The first token is the start token, and closes none."""
        return (tokens[..., 1:] == self.end).sum(axis=-1)


class History(struct.PyTreeNode):
    """The tokens that each sample has written so far.

    A row holds the start token, then the written tokens, and then -1.
    """

    vocabulary: Vocabulary
    tokens: Int[Array, "batch samples length"]
    position: Int[Array, ""]  # The place of the last token so far.
    room: Int[Array, "batch samples"]  # The number of tokens that the open passage may still take before its end.

    @property
    def places(self) -> Int[Array, " length"]:
        """The index of each place in a row of tokens."""
        return jnp.arange(self.tokens.shape[-1])

    @property
    def last(self) -> Int[Array, "batch samples"]:
        """The token that each sample wrote last, or the start token if it has written none."""
        return self.tokens[..., self.position]

    @property
    def written(self) -> Int[Array, "batch samples length"]:
        """The tokens, with -1 in the place of the start token."""
        return jnp.where(self.places > 0, self.tokens, -1)

    @property
    def passage_start(self) -> Int[Array, "batch samples 1"]:
        """The place of the token that closed the previous passage, or of the start token."""
        return jnp.where(self.tokens == self.vocabulary.end, self.places, 0).max(axis=-1, keepdims=True)

    @property
    def passage(self) -> Int[Array, "batch samples length"]:
        """The tokens of the open passage, with -1 everywhere else."""
        return jnp.where(self.places > self.passage_start, self.tokens, -1)

    @property
    def passage_words(self) -> Int[Array, "batch samples"]:
        """The number of words in the open passage."""
        return (self.vocabulary.starts_word[self.passage] & (self.passage >= 0)).sum(axis=-1)

    def for_passage(self, values: Array) -> Array:
        """Picks each sample's entry from an array of shape [batch, passages, ...], by the passage that it is in."""
        stories = jnp.arange(len(values))[:, None]
        closed = self.vocabulary.count_passages(self.tokens)
        return values[stories, jnp.minimum(closed, values.shape[1] - 1)]


class LogitProcessor(Protocol):
    """A rule that changes the logits of each sample's next token, and may run inside a compiled loop."""

    def __call__(
        self, logits: Float[Array, "batch samples vocabulary"], history: History
    ) -> Float[Array, "batch samples vocabulary"]:
        """Returns the logits with the rule applied, given what each sample has written."""


class Rules(struct.PyTreeNode):
    """The rules of one batch, which apply the logit processors in order and hold each story to its passages.

    A passage is ended when the tokens that are left are needed for the passages still to come.
    """

    vocabulary: Vocabulary
    passage_counts: Int[Array, " batch"]  # The number of passages in each story.
    processors: Sequence[LogitProcessor] = ()
    reserve: int = struct.field(pytree_node=False, default=1)  # Tokens kept for each passage still to come.

    def finished(self, tokens: Int[Array, "batch samples length"]) -> Bool[Array, "batch samples"]:
        """Says which samples have closed all their passages."""
        return self.vocabulary.count_passages(tokens) >= self.passage_counts[:, None]

    def room(self, tokens: Int[Array, "batch samples length"], position: Array) -> Int[Array, "batch samples"]:
        """Counts the tokens that each sample's passage may still take. At zero, it has to close with the next."""
        to_come = self.passage_counts[:, None] - self.vocabulary.count_passages(tokens) - 1
        return tokens.shape[-1] - 2 - position - to_come * self.reserve

    def apply(
        self,
        logits: Float[Array, "batch samples vocabulary"],
        tokens: Int[Array, "batch samples length"],
        position: Array,
    ) -> Float[Array, "batch samples vocabulary"]:
        """Returns the logits of the token that will follow `tokens[..., position]`."""
        token_ids = jnp.arange(logits.shape[-1])
        # An output layer may be padded past the vocabulary.
        logits = jnp.where(token_ids < len(self.vocabulary.banned), logits, MASKED)
        history = History(self.vocabulary, tokens, position, self.room(tokens, position))
        for processor in self.processors:
            logits = processor(logits, history)
        only_the_end = jnp.where(token_ids == self.vocabulary.end, 0, MASKED)
        return jnp.where(history.room[..., None] <= 0, only_the_end, logits)
