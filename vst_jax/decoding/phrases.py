"""Logit processors for a user's words and phrases, each of which is a sequence of tokens padded with -1."""

import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Int

from vst_jax.decoding.processors import Logits, add_to, mask
from vst_jax.decoding.rules import History
from vst_jax.nn.layers import MASKED
from vst_jax.types.trees import AnyArray


class BannedPhrases(struct.PyTreeNode):
    """Rules out the last token of each phrase, right after the tokens that come before it."""

    reversed_phrases: Int[AnyArray, "batch phrases tokens"]  # Each has its last token first.

    def __call__(self, logits: Logits, history: History) -> Logits:
        """Returns the logits with each token masked that would complete a phrase."""
        phrases = jnp.asarray(self.reversed_phrases)[:, None]
        would_complete = jnp.ones((*logits.shape[:-1], phrases.shape[2]), bool)
        for back in range(1, phrases.shape[-1]):
            earlier = history.tokens[..., jnp.maximum(history.position + 1 - back, 0), None]
            would_complete &= (phrases[..., back] == earlier) | (phrases[..., back] < 0)
        return add_to(logits, jnp.where(would_complete, phrases[..., 0], -1), jnp.float32(MASKED))


class KeptPassages(struct.PyTreeNode):
    """Forces the passages that a user keeps, so that the model writes the others to go with them.

    It must be the last processor, since a forced token wins over every ban. Such a token keeps its own logit, and so
    beam search favours a new passage from which the kept ones after it follow well.
    """

    tokens: Int[AnyArray, "batch passages tokens"]  # Each ends with the end token. A free passage has none.
    unbanned_gap: float = struct.field(pytree_node=False)  # No forced token's logit is further below the best.

    def __call__(self, logits: Logits, history: History) -> Logits:
        """Returns the logits with all but the next token of a kept passage masked."""
        passage = history.for_passage(jnp.asarray(self.tokens))
        written = history.position - history.passage_start
        forced = jnp.take_along_axis(passage, written, axis=-1, mode="fill", fill_value=-1)
        unbanned = jnp.maximum(logits, logits.max(axis=-1, keepdims=True) - self.unbanned_gap)
        only_forced = jnp.where(jnp.arange(logits.shape[-1]) == forced, unbanned, MASKED)
        return jnp.where(forced >= 0, only_forced, logits)


class RequiredPhrases(struct.PyTreeNode):
    """Keeps a passage's sentence open until each of its phrases is in it, as whole words.

    It must come after every ban, since a required token wins over those. A phrase in lower case may be written
    with capitals, and one with capitals only as it is, so that "rose" does not pass for "Rose".
    """

    phrases: Int[AnyArray, "batch passages phrases tokens"]
    # A phrase's first token gets this bias, plus `growth` times the square of the passage's length so far. So the
    # model has time to find a natural place for it.
    first_bias: float = struct.field(pytree_node=False)
    growth: float = struct.field(pytree_node=False)
    # A required token that another rule has masked starts this far below the best one.
    unbanned_gap: float = struct.field(pytree_node=False)

    def __call__(self, logits: Logits, history: History) -> Logits:
        """Returns the logits with the next token of each lacking phrase raised, or forced."""
        vocabulary = history.vocabulary
        phrases = history.for_passage(jnp.asarray(self.phrases))
        next_tokens, is_begun, just_ended = self._progress(phrases, history)
        is_lacking = next_tokens >= 0
        best = logits.max(axis=-1, keepdims=True)
        logits = mask(logits, vocabulary.ends_sentence.at[vocabulary.end].set(True), is_lacking.any(axis=-1))
        logits = mask(logits, vocabulary.continues_word, just_ended.any(axis=-1))

        story, sample, _ = jnp.indices(next_tokens.shape, sparse=True)
        present = logits[story, sample, next_tokens]
        raised = jnp.where(present < MASKED / 2, best - self.unbanned_gap, present)
        raised += self.first_bias + self.growth * (history.position - history.passage_start) ** 2

        # A phrase that is begun is finished at once. The others are forced when the passage has just room for them.
        tokens_lacking = ((phrases >= 0) & is_lacking[..., None]).sum(axis=(-2, -1))
        is_urgent = is_lacking & (history.room <= tokens_lacking + 1)[..., None]
        is_begun &= is_lacking
        is_forced = jnp.where(is_begun.any(axis=-1, keepdims=True), is_begun, is_urgent)
        any_forced = is_forced.any(axis=-1, keepdims=True)
        logits = jnp.where(any_forced, MASKED, logits)
        raised = jnp.where(any_forced, jnp.where(is_forced, best, MASKED), raised)
        targets = jnp.where(is_lacking, next_tokens, logits.shape[-1])
        return logits.at[story, sample, targets].max(raised, mode="drop")

    @staticmethod
    def _progress(
        phrases: Int[Array, "batch samples phrases tokens"], history: History
    ) -> tuple[Int[Array, "batch samples phrases"], Array, Array]:
        """Returns each phrase's next token, or -1 once it is written, and whether it is begun or has just ended."""
        passage = history.passage
        in_lower_case = jnp.where(passage >= 0, history.vocabulary.lower_case[passage], -1)
        # Marks the places at which the passage has all the tokens of the phrase that were compared so far.
        starts: Bool[Array, "batch samples phrases length"] = jnp.ones((*phrases.shape[:-1], passage.shape[-1]), bool)
        next_tokens = phrases[..., 0]
        is_begun = jnp.zeros(next_tokens.shape, bool)
        for index in range(phrases.shape[-1]):
            token = phrases[..., index]
            if index:
                goes_on = starts[..., history.position + 1 - index] & (token >= 0)
                next_tokens = jnp.where(goes_on, token, next_tokens)
                is_begun |= goes_on
            as_written, lowered = (jnp.roll(row, -index, axis=-1)[..., None, :] for row in (passage, in_lower_case))
            starts &= (as_written == token[..., None]) | (lowered == token[..., None]) | (token[..., None] < 0)
        lengths = (phrases >= 0).sum(axis=-1)
        runs_on = history.vocabulary.continues_word[passage] & (passage >= 0)
        after = history.places + lengths[..., None]
        starts &= ~jnp.take_along_axis(runs_on[..., None, :], after, axis=-1, mode="fill", fill_value=False)
        ends_here = history.places == (history.position + 1 - lengths)[..., None]
        just_ended = (starts & ends_here).any(axis=-1) & (lengths > 0)
        return jnp.where(starts.any(axis=-1), -1, next_tokens), is_begun, just_ended
