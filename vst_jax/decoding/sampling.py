"""Searches that pick one token for each sample: greedy, nucleus sampling, and GLACNet's."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Float, Int

from vst_jax.decoding.loop import State
from vst_jax.decoding.rules import Rules
from vst_jax.nn.layers import BLOCK


def in_blocks(scores: Float[Array, "*rows size"], fill: float) -> Float[Array, "*rows blocks BLOCK"]:
    padding = [(0, 0)] * (scores.ndim - 1) + [(0, -scores.shape[-1] % BLOCK)]
    return jnp.pad(scores, padding, constant_values=fill).reshape(*scores.shape[:-1], -1, BLOCK)


class Greedy(struct.PyTreeNode):
    """Picks the likeliest token. The samplers differ from it only in `pick`."""

    width: int = struct.field(pytree_node=False, default=1)
    group = 1

    def pick(self, logits: Float[Array, "rows vocabulary"], keys: Array, position: Array) -> Int[Array, " rows"]:
        return logits.argmax(axis=-1)

    def begin(self, tokens: Array, keys: Array) -> Array:
        return jax.vmap(lambda key: jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(self.width)))(keys).ravel()

    def advance(self, state: State, logits: Array, rules: Rules) -> State:
        logits = rules.apply(logits, state.tokens, state.position)
        picked = self.pick(logits.reshape(-1, logits.shape[-1]), state.search, state.position)
        picked = jnp.where(rules.finished(state.tokens), -1, picked.reshape(-1, self.width))
        tokens = state.tokens.at[..., state.position + 1].set(picked)
        return state.replace(tokens=tokens, done=rules.finished(tokens).all(axis=1))

    def result(self, state: State) -> Array:
        return state.tokens


class Nucleus(Greedy):
    """Exact top-p sampling (Holtzman et al. 2019) with no sort.

    A token is in the nucleus if the tokens likelier than it hold less than `top_p` of the mass. So draw a token, and
    keep it if that is so. If not, nothing as unlikely can be in the nucleus either: draw again from the tokens above
    it. Every draw is from a superset of the nucleus in the right proportions, and so is the one that is kept.
    """

    temperature: float = 1.0
    top_p: float = 1.0

    def pick(self, logits: Array, keys: Array, position: Array) -> Array:
        rows = len(logits)
        weights = in_blocks(jnp.exp((logits - logits.max(axis=-1, keepdims=True)) / self.temperature), 0)
        masses = weights.sum(axis=-1)
        nucleus, row = self.top_p * masses.sum(axis=-1), jnp.arange(rows)

        def draw(carry: tuple[Array, ...]) -> tuple[Array, ...]:
            attempt, token, accepted, pivot, masses = carry
            counter = position * 2**16 + attempt
            chance = jax.vmap(lambda key: jax.random.uniform(jax.random.fold_in(key, counter), (2,)))(keys)
            block = _by_weight(masses, chance[:, 0])
            inside = weights[row, block]
            place = _by_weight(jnp.where(inside > pivot[:, None], inside, 0), chance[:, 1])
            pivot = inside[row, place]
            # One pass gives both the test of this draw and the distribution of the next.
            masses = jnp.where(weights > pivot[:, None, None], weights, 0).sum(axis=-1)
            token = jnp.where(accepted, token, block * BLOCK + place)
            # Written so that NaN logits end the loop too.
            return attempt + 1, token, accepted | ~(masses.sum(axis=-1) >= nucleus), pivot, masses

        none = jnp.zeros(rows, jnp.int32)
        first: tuple[Array, ...] = jnp.int32(0), none, none.astype(bool), jnp.zeros(rows), masses
        return jax.lax.while_loop(lambda carry: ~carry[2].all(), draw, first)[1]


class Counted(Greedy):
    """GLACNet's (Kim et al. 2018): the commonest of many draws. It goes with a `repeat_penalty` of 5."""

    draws: int = struct.field(pytree_node=False, default=100)

    def pick(self, logits: Array, keys: Array, position: Array) -> Array:
        def commonest(logits: Array, key: Array) -> Array:
            weights = jax.nn.softmax(logits)
            # Rounding in the sum must not give a banned token a chance.
            totals = jax.lax.cummax(jnp.where(weights > 0, weights.cumsum(), -1))
            drawn = jnp.searchsorted(
                totals, jax.random.uniform(jax.random.fold_in(key, position), (self.draws,)) * totals[-1]
            )
            return drawn[(drawn[:, None] == drawn).sum(axis=1).argmax()]

        return jax.vmap(commonest)(logits, keys)


def _by_weight(weights: Float[Array, "rows choices"], chance: Float[Array, " rows"]) -> Int[Array, " rows"]:
    """The inverse of the cumulative distribution. Rounding never lands it on a zero weight."""
    totals = jnp.where(weights > 0, weights.cumsum(axis=-1), -1)
    return (totals >= chance[:, None] * totals.max(axis=-1, keepdims=True)).argmax(axis=-1)
