"""Beam search, which gives what transformers' does with `early_stopping=False`."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from vst_jax.decoding.loop import State
from vst_jax.decoding.rules import Rules
from vst_jax.models.layers import MASKED


class _Beams(struct.PyTreeNode):
    running: Float[Array, "batch lanes"]  # Log-probabilities of the unfinished beams.
    scores: Float[Array, "batch lanes"]  # Of the best finished ones, with the length penalty; best first.
    finished: Int[Array, "batch lanes length"]


@dataclasses.dataclass(frozen=True)
class Beam:
    lanes: int
    length_penalty: float = 1.0

    def begin(self, tokens: Array, keys: Array) -> _Beams:
        none = jnp.full(tokens.shape[:2], MASKED)
        return _Beams(none.at[:, 0].set(0), none, tokens)

    def advance(self, state: State, logits: Array, rules: Rules) -> State:
        beams, (batch, lanes, size) = state.search, logits.shape
        story, penalty = jnp.arange(batch)[:, None], (state.position + 1.0) ** self.length_penalty
        totals = rules.apply(jax.nn.log_softmax(logits), state.tokens, state.position) + beams.running[..., None]
        # Each beam can finish in one way, so twice the beams always hold enough that go on.
        totals, choices = jax.lax.top_k(totals.reshape(batch, -1), 2 * lanes)
        parents = choices // size
        tokens = state.tokens[story, parents].at[..., state.position + 1].set(choices % size)
        ended = rules.finished(tokens)

        counts = ended & (jnp.arange(2 * lanes) < lanes) & (totals > MASKED / 2) & ~state.done[:, None]
        offered = jnp.concatenate([beams.scores, jnp.where(counts, totals / penalty, MASKED)], axis=1)
        scores, best = jax.lax.top_k(offered, lanes)
        finished = jnp.concatenate([beams.finished, tokens], axis=1)[story, best]

        running, kept = jax.lax.top_k(jnp.where(ended, MASKED, totals), lanes)
        rows = (story * lanes + parents[story, kept]).ravel()
        hopeless = (running[:, 0] / penalty <= scores[:, -1]) | (running[:, 0] <= MASKED / 2)
        return state.replace(
            tokens=tokens[story, kept],
            cache=jax.tree.map(lambda cached: cached[rows], state.cache),
            done=state.done | hopeless,
            search=_Beams(running, scores, finished),
        )

    def result(self, state: State) -> Array:
        return state.search.finished
