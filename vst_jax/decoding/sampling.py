"""The searches that pick one token for each sample: greedy, nucleus sampling, and GLACNet's."""

from typing import NamedTuple, override

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.decoding.loop import Sampler
from vst_jax.nn.layers import BLOCK

_ATTEMPTS_PER_POSITION = 2**16  # This spaces the random counters, so that no two draws of a sample share one.


def in_blocks(scores: Float[Array, "*rows size"], fill: float) -> Float[Array, "*rows blocks BLOCK"]:
    """Splits the last axis into blocks, and pads the last block with `fill`."""
    padding = [(0, 0)] * (scores.ndim - 1) + [(0, -scores.shape[-1] % BLOCK)]
    return jnp.pad(scores, padding, constant_values=fill).reshape(*scores.shape[:-1], -1, BLOCK)


class Greedy(Sampler):
    """A search that picks the likeliest token."""

    @override
    def pick(self, logits: Array, keys: Array, position: Array) -> Array:
        return logits.argmax(axis=-1)


class _Draw(NamedTuple):
    """The state that nucleus sampling carries from one attempt to the next."""

    attempt: Int[Array, ""]
    token: Int[Array, " rows"]
    is_accepted: Bool[Array, " rows"]
    cutoff: Float[Array, " rows"]  # The weight of the last token drawn. The next draw is from the tokens above it.
    block_masses: Float[Array, "rows blocks"]  # Only the tokens above the cutoff count.


class Nucleus(Sampler):
    """Exact top-p sampling (Holtzman et al. 2019) with no sort.

    A token is in the nucleus if the tokens likelier than it hold less than `top_p` of the mass. So draw a token, and
    keep it if that is so. If not, nothing as unlikely can be in the nucleus either: draw again from the tokens above
    it. Every draw is from a superset of the nucleus in the right proportions, and so is the one that is kept.
    """

    temperature: float = 1.0
    top_p: float = 1.0

    @override
    def pick(self, logits: Array, keys: Array, position: Array) -> Array:
        rows = len(logits)
        weights = in_blocks(jnp.exp((logits - logits.max(axis=-1, keepdims=True)) / self.temperature), 0)
        block_masses = weights.sum(axis=-1)
        nucleus_mass = self.top_p * block_masses.sum(axis=-1)
        row = jnp.arange(rows)

        def draw_again(last: _Draw) -> _Draw:
            """Draws a block, and then a token in it."""
            counter = position * _ATTEMPTS_PER_POSITION + last.attempt
            uniform = jax.vmap(lambda key: jax.random.uniform(jax.random.fold_in(key, counter), (2,)))(keys)
            block = _choose_by_weight(last.block_masses, uniform[:, 0])
            in_block = weights[row, block]
            place = _choose_by_weight(jnp.where(in_block > last.cutoff[:, None], in_block, 0), uniform[:, 1])
            cutoff = in_block[row, place]
            # One pass gives both the test of this draw and the distribution of the next.
            masses_above = jnp.where(weights > cutoff[:, None, None], weights, 0).sum(axis=-1)
            # The test is a negation so that NaN logits end the loop too.
            is_in_nucleus = ~(masses_above.sum(axis=-1) >= nucleus_mass)
            return _Draw(
                attempt=last.attempt + 1,
                token=jnp.where(last.is_accepted, last.token, block * BLOCK + place),
                is_accepted=last.is_accepted | is_in_nucleus,
                cutoff=cutoff,
                block_masses=masses_above,
            )

        start = _Draw(
            attempt=jnp.int32(0),
            token=jnp.zeros(rows, jnp.int32),
            is_accepted=jnp.zeros(rows, bool),
            cutoff=jnp.zeros(rows),
            block_masses=block_masses,
        )
        return jax.lax.while_loop(lambda draw: ~draw.is_accepted.all(), draw_again, start).token


class Counted(Sampler):
    """GLACNet's sampler (Kim et al. 2018), which picks the commonest of many draws.

    It goes with a `repeat_penalty` of 5.
    """

    draws: int = struct.field(pytree_node=False, default=100)

    @override
    def pick(self, logits: Array, keys: Array, position: Array) -> Array:
        def commonest(row_logits: Float[Array, " vocabulary"], key: Array) -> Int[Array, ""]:
            weights = jax.nn.softmax(row_logits)
            # Rounding in the sum must not give a banned token a chance.
            cumulative = jax.lax.cummax(jnp.where(weights > 0, weights.cumsum(), -1))
            uniform = jax.random.uniform(jax.random.fold_in(key, position), (self.draws,))
            drawn = jnp.searchsorted(cumulative, uniform * cumulative[-1])
            times_drawn = (drawn[:, None] == drawn).sum(axis=1)
            return drawn[times_drawn.argmax()]

        return jax.vmap(commonest)(logits, keys)


def _choose_by_weight(weights: Float[Array, "rows choices"], uniform: Float[Array, " rows"]) -> Int[Array, " rows"]:
    """Inverts each row's cumulative distribution at a number in [0, 1). Rounding never lands it on a zero weight."""
    cumulative = jnp.where(weights > 0, weights.cumsum(axis=-1), -1)
    target = uniform[:, None] * cumulative.max(axis=-1, keepdims=True)
    return (cumulative >= target).argmax(axis=-1)
