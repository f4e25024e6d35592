"""The beam search that gives what transformers' does with `early_stopping=False`."""

from typing import cast

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.decoding.loop import State
from vst_jax.decoding.rules import Rules
from vst_jax.decoding.sampling import in_blocks
from vst_jax.nn.layers import BLOCK, MASKED


class _Beams(struct.PyTreeNode):
    """The search's own state. The tokens of the running beams are those of the loop's `State`."""

    running_log_probs: Float[Array, "batch beams"]
    finished_scores: Float[Array, "batch beams"]  # These include the length penalty, and the best is first.
    finished_tokens: Int[Array, "batch beams length"]


def _beams(state: State) -> _Beams:
    return cast(_Beams, state.search)


class _Extensions(struct.PyTreeNode):
    """The likeliest ways to add one token to a running beam, best first."""

    tokens: Int[Array, "batch extensions length"]
    log_probs: Float[Array, "batch extensions"]
    parents: Int[Array, "batch extensions"]  # The beam that each one extends.
    is_finished: Bool[Array, "batch extensions"]


class Beam(struct.PyTreeNode):
    """A search that keeps the `width` likeliest stories at each step, and returns the best finished ones first."""

    width: int = struct.field(pytree_node=False)
    length_penalty: float = struct.field(pytree_node=False, default=1.0)

    @property
    def group(self) -> int:
        """The number of beams that may take over each other's history, which is all of a story's."""
        return self.width

    def begin(self, tokens: Array, keys: Array) -> _Beams:
        """Returns the beams before the first step. Beam search needs no random keys."""
        masked = jnp.full(tokens.shape[:2], MASKED)
        # The beams all start alike, so only the first one runs. The others would offer the same extensions.
        return _Beams(running_log_probs=masked.at[:, 0].set(0), finished_scores=masked, finished_tokens=tokens)

    def advance(self, state: State, logits: Array, rules: Rules) -> State:
        """Extends the beams by a token, sets the finished ones aside, and keeps the likeliest of the rest running."""
        batch, beams, _ = logits.shape
        story = jnp.arange(batch)[:, None]
        penalty = (state.position + 1.0) ** self.length_penalty
        extensions = _extend(state, logits, rules)
        finished_scores, finished_tokens = _best_finished(state, extensions, penalty)

        running_log_probs, survivors = jax.lax.top_k(
            jnp.where(extensions.is_finished, MASKED, extensions.log_probs), beams
        )
        parent_rows = (story * beams + extensions.parents[story, survivors]).ravel()
        best_running = running_log_probs[:, 0]
        cannot_improve = (best_running / penalty <= finished_scores[:, -1]) | (best_running <= MASKED / 2)
        return state.replace(
            tokens=extensions.tokens[story, survivors],
            cache=state.cache[parent_rows],
            done=state.done | cannot_improve,
            search=_Beams(running_log_probs, finished_scores, finished_tokens),
        )

    def result(self, state: State) -> Array:
        """Returns the tokens of each story's best finished beams, best first."""
        return _beams(state).finished_tokens


def _extend(state: State, logits: Float[Array, "batch beams vocabulary"], rules: Rules) -> _Extensions:
    """Returns twice as many extensions as beams. Each beam can finish in one way, so enough of them always go on."""
    batch, beams, vocabulary_size = logits.shape
    story = jnp.arange(batch)[:, None]
    offers_per_beam = min(2 * beams, vocabulary_size)
    offered_logits, offered_tokens = _top_k(rules.apply(logits, state.tokens, state.position), offers_per_beam)
    must_end = rules.room(state.tokens, state.position) <= 0
    log_normaliser = jnp.where(must_end, 0, jax.nn.logsumexp(logits, axis=-1))  # A forced end costs nothing.
    offered_log_probs = offered_logits + (_beams(state).running_log_probs - log_normaliser)[..., None]

    log_probs, chosen = jax.lax.top_k(offered_log_probs.reshape(batch, -1), 2 * beams)
    parents = chosen // offers_per_beam
    next_tokens = offered_tokens.reshape(batch, -1)[story, chosen]
    tokens = state.tokens[story, parents].at[..., state.position + 1].set(next_tokens)
    return _Extensions(tokens, log_probs, parents, is_finished=rules.finished(tokens))


def _best_finished(
    state: State, extensions: _Extensions, penalty: Array
) -> tuple[Float[Array, "batch beams"], Int[Array, "batch beams length"]]:
    """Returns the scores and tokens of the best finished stories, among the earlier ones and the extensions."""
    batch, beams, _ = state.tokens.shape
    story = jnp.arange(batch)[:, None]
    is_leading = jnp.arange(2 * beams) < beams  # The other extensions are only there to go on.
    is_allowed = extensions.log_probs > MASKED / 2
    is_accepted = extensions.is_finished & is_leading & is_allowed & ~state.done[:, None]
    new_scores = jnp.where(is_accepted, extensions.log_probs / penalty, MASKED)
    scores, best = jax.lax.top_k(jnp.concatenate([_beams(state).finished_scores, new_scores], axis=1), beams)
    tokens = jnp.concatenate([_beams(state).finished_tokens, extensions.tokens], axis=1)
    return scores, tokens[story, best]


def _top_k(
    scores: Float[Array, "batch beams vocabulary"], count: int
) -> tuple[Float[Array, "batch beams count"], Int[Array, "batch beams count"]]:
    """Does `jax.lax.top_k` on only the `count` blocks with the highest peaks, which must hold the answer."""
    blocks = in_blocks(scores, -jnp.inf)
    _, best_blocks = jax.lax.top_k(blocks.max(axis=-1), min(count, blocks.shape[-2]))
    shortlist = jnp.take_along_axis(blocks, best_blocks[..., None], axis=-2)
    values, places = jax.lax.top_k(shortlist.reshape(*scores.shape[:-1], -1), count)
    block_of_value = jnp.take_along_axis(best_blocks, places // BLOCK, axis=-1)
    return values, block_of_value * BLOCK + places % BLOCK
