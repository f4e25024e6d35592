"""Beam search, which gives what transformers' does with `early_stopping=False`."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Float, Int

from vst_jax.decoding.loop import State
from vst_jax.decoding.rules import Rules
from vst_jax.decoding.sampling import in_blocks
from vst_jax.nn.layers import BLOCK, MASKED


class _Beams(struct.PyTreeNode):
    running: Float[Array, "batch beams"]  # Log-probabilities of the unfinished beams.
    scores: Float[Array, "batch beams"]  # Of the best finished ones, with the length penalty; best first.
    finished: Int[Array, "batch beams length"]


def _top(scores: Float[Array, "batch beams vocabulary"], count: int) -> tuple[Array, Array]:
    """`top_k`, on only the blocks with the highest peaks, which must hold the answer."""
    blocks = in_blocks(scores, -jnp.inf)
    best = jax.lax.top_k(blocks.max(axis=-1), min(count, blocks.shape[-2]))[1]
    inside = jnp.take_along_axis(blocks, best[..., None], axis=-2)
    values, places = jax.lax.top_k(inside.reshape(*scores.shape[:-1], -1), count)
    return values, jnp.take_along_axis(best, places // BLOCK, axis=-1) * BLOCK + places % BLOCK


class Beam(struct.PyTreeNode):
    """Keeps the `width` likeliest stories at each step, and returns the best finished ones first."""

    width: int = struct.field(pytree_node=False)
    length_penalty: float = struct.field(pytree_node=False, default=1.0)

    @property
    def group(self) -> int:
        return self.width

    def begin(self, tokens: Array, keys: Array) -> _Beams:
        none = jnp.full(tokens.shape[:2], MASKED)
        return _Beams(none.at[:, 0].set(0), none, tokens)

    def advance(self, state: State, logits: Array, rules: Rules) -> State:
        found = state.search
        batch, beams, size = logits.shape
        story, penalty = jnp.arange(batch)[:, None], (state.position + 1.0) ** self.length_penalty
        # Each beam can finish in one way, so twice the beams always hold enough that go on.
        offers = min(2 * beams, size)
        totals, words = _top(rules.apply(logits, state.tokens, state.position), offers)
        forced = rules.room(state.tokens, state.position) <= 0  # Such an end costs nothing.
        totals += (found.running - jnp.where(forced, 0, jax.nn.logsumexp(logits, axis=-1)))[..., None]
        totals, choices = jax.lax.top_k(totals.reshape(batch, -1), 2 * beams)
        parents = choices // offers
        tokens = state.tokens[story, parents].at[..., state.position + 1].set(words.reshape(batch, -1)[story, choices])
        ended = rules.finished(tokens)

        counts = ended & (jnp.arange(2 * beams) < beams) & (totals > MASKED / 2) & ~state.done[:, None]
        offered = jnp.concatenate([found.scores, jnp.where(counts, totals / penalty, MASKED)], axis=1)
        scores, best = jax.lax.top_k(offered, beams)
        finished = jnp.concatenate([found.finished, tokens], axis=1)[story, best]

        running, kept = jax.lax.top_k(jnp.where(ended, MASKED, totals), beams)
        rows = (story * beams + parents[story, kept]).ravel()
        hopeless = (running[:, 0] / penalty <= scores[:, -1]) | (running[:, 0] <= MASKED / 2)
        return state.replace(
            tokens=tokens[story, kept],
            cache=state.cache[rows],
            done=state.done | hopeless,
            search=_Beams(running, scores, finished),
        )

    def result(self, state: State) -> Array:
        return state.search.finished
