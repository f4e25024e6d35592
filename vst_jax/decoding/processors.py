"""Logit processors for the form of a story: banned tokens, repeats, lengths, and a bias towards the plan."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int, UInt32

from vst_jax.decoding.rules import History
from vst_jax.nn.layers import MASKED
from vst_jax.types.trees import AnyArray

Logits = Float[Array, "batch samples vocabulary"]


def add_to(logits: Logits, tokens: Int[Array, "batch samples count"], amounts: Array) -> Logits:
    """Adds each amount to the logit of its token. A token of -1 is padding."""
    story, sample, _ = jnp.indices(tokens.shape, sparse=True)
    return logits.at[story, sample, jnp.where(tokens >= 0, tokens, logits.shape[-1])].add(amounts, mode="drop")


def mask(logits: Logits, tokens: Bool[Array, " vocabulary"], samples: Bool[Array, "batch samples"]) -> Logits:
    """Rules out the marked tokens for the marked samples."""
    tokens = jnp.pad(tokens, (0, logits.shape[-1] - len(tokens)))
    return jnp.where(samples[..., None] & tokens, MASKED, logits)


class BannedTokens(struct.PyTreeNode):
    """Rules out the tokens that the vocabulary bans."""

    def __call__(self, logits: Logits, history: History) -> Logits:
        """Returns the logits with the banned tokens masked."""
        return mask(logits, history.vocabulary.banned, jnp.ones(logits.shape[:-1], bool))


class RepeatPenalty(struct.PyTreeNode):
    """Divides the odds of a content word by 1 + `penalty` × its uses so far (Kim et al. 2018)."""

    penalty: float = struct.field(pytree_node=False)

    def __call__(self, logits: Logits, history: History) -> Logits:
        """Returns the logits with each content word that was used lowered."""
        written = history.written
        uses = (written[..., None] == written[..., None, :]).sum(axis=-1)
        share_of_each_use = jnp.log1p(self.penalty * uses) / uses
        return add_to(logits, written, -share_of_each_use * history.vocabulary.is_content_word[written])


class NoRepeatNgram(struct.PyTreeNode):
    """Rules out each token that once came after the same `size` − 1 tokens as the next one will."""

    size: int = struct.field(pytree_node=False)

    def __call__(self, logits: Logits, history: History) -> Logits:
        """Returns the logits with each token masked that would repeat an n-gram."""
        tokens = history.tokens
        repeats = (history.places >= self.size - 1) & (history.places <= history.position)
        for back in range(1, self.size):
            repeats &= jnp.roll(tokens, back, axis=-1) == tokens[..., history.position + 1 - back, None]
        return add_to(logits, jnp.where(repeats, tokens, -1), jnp.float32(MASKED))


class TokenNoise(struct.PyTreeNode):
    """Gives each story a random liking for each token, so that its seed matters to a search that draws nothing."""

    seeds: UInt32[AnyArray, " batch"]
    scale: float = struct.field(pytree_node=False)

    def __call__(self, logits: Logits, history: History) -> Logits:
        """Returns the logits with Gaussian noise added, which is the same at every step and for every beam."""
        noise = jax.vmap(lambda seed: jax.random.normal(jax.random.key(seed), logits.shape[-1:]))(self.seeds)
        return logits + self.scale * noise[:, None]


class PassageEnd(struct.PyTreeNode):
    """Lets a passage close only after the end of a sentence, and once it has `min_words`."""

    min_words: int = struct.field(pytree_node=False)

    def __call__(self, logits: Logits, history: History) -> Logits:
        """Returns the logits with the end token masked wherever the passage may not close yet."""
        vocabulary = history.vocabulary
        is_long_enough = history.passage_words >= self.min_words
        may_end = vocabulary.ends_sentence[history.last] & is_long_enough
        return mask(logits, jnp.arange(logits.shape[-1]) == vocabulary.end, ~may_end)


class FirstSentenceLength(struct.PyTreeNode):
    """Keeps the first sentence of each passage open until it has `min_words`."""

    min_words: int = struct.field(pytree_node=False)

    def __call__(self, logits: Logits, history: History) -> Logits:
        """Returns the logits with every end of a sentence masked in a passage that is still too short."""
        return mask(logits, history.vocabulary.ends_sentence, history.passage_words < self.min_words)


class PlanBias(struct.PyTreeNode):
    """Raises the forms of each planned word in its passage, until the story has used one of them.

    From then on the other forms count as repeats, and pay what `RepeatPenalty` asks of the form that was used.
    """

    tokens: Int[AnyArray, "batch passages forms"]  # They are padded with -1.
    biases: Float[AnyArray, "batch passages forms"]
    words: Int[AnyArray, "batch passages forms"]  # The forms of one word share a number, which is below `forms`.
    repeat_penalty: float = struct.field(pytree_node=False)

    def __call__(self, logits: Logits, history: History) -> Logits:
        """Returns the logits with the forms of the open passage's planned words raised or lowered."""
        tokens, biases, words = (history.for_passage(jnp.asarray(x)) for x in (self.tokens, self.biases, self.words))
        story, sample, _ = jnp.indices(tokens.shape, sparse=True)
        form_is_used = (tokens[..., None] == history.written[..., None, :]).any(axis=-1) & (tokens >= 0)
        word_is_used = jnp.zeros_like(form_is_used).at[story, sample, words].max(form_is_used)[story, sample, words]
        as_repeat = jnp.where(form_is_used, 0, -jnp.log1p(self.repeat_penalty))
        return add_to(logits, tokens, jnp.where(word_is_used & (biases > 0), as_repeat, biases))
