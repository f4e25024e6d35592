"""The decoding loop, which runs whole on the device: a model brings its step, and a search picks the tokens."""

import functools
from collections.abc import Callable
from typing import Protocol, Self, cast

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.decoding.rules import Rules

# (cache, last tokens, their position, passages closed) -> (logits, cache), with one row for each sample of each story.
type Step[Cache] = Callable[
    [Cache, Int[Array, " rows"], Array, Int[Array, " rows"]], tuple[Float[Array, "rows vocabulary"], Cache]
]
_CACHE_STAGES = 3
_MIN_ROWS_FOR_STAGES = 32  # With fewer, the stages save less time than they take to compile.


class Reorderable(Protocol):
    """A model's cache, which beam search reorders. An array with a row for each sample is one."""

    def __getitem__(self, rows: Int[Array, " rows"]) -> Self:
        """Lets each row go on from the history of the named row."""


class State(struct.PyTreeNode):
    """The state that the decoding loop carries. Each story has several samples, or beams in beam search."""

    position: Array  # The place of the last token so far.
    tokens: Int[Array, "batch samples length"]
    cache: Reorderable  # The model's own state.
    done: Bool[Array, " batch"]
    search: object  # The search's own state, as `Search.begin` made it.


class Search(Protocol):
    """A way to pick tokens. It is a pytree, so that its numeric settings are traced and its sizes are static."""

    @property
    def width(self) -> int:
        """The number of samples or beams of each story."""

    @property
    def group(self) -> int:
        """The number of samples that may take over each other's history."""

    def begin(self, tokens: Int[Array, "batch samples length"], keys: Array) -> object:
        """Returns the first value of `State.search`, given a random key for each story."""

    def advance(self, state: State, logits: Float[Array, "batch samples vocabulary"], rules: Rules) -> State:
        """Writes the tokens at `state.position + 1`."""

    def result(self, state: State) -> Int[Array, "batch samples length"]:
        """Returns the tokens of each sample, with the start token, once the loop has ended."""


class Sampler(struct.PyTreeNode):
    """A search whose samples are independent of each other. Greedy and nucleus sampling differ only in `pick`."""

    width: int = struct.field(pytree_node=False, default=1)
    group = 1

    def pick(self, logits: Float[Array, "rows vocabulary"], keys: Array, position: Array) -> Int[Array, " rows"]:
        """Returns the next token of each row. `keys` has a random key for each row."""
        raise NotImplementedError

    def begin(self, tokens: Array, keys: Array) -> Array:
        """Derives a random key for each sample from the key of its story."""

        def sample_keys(story_key: Array) -> Array:
            return jax.vmap(jax.random.fold_in, in_axes=(None, 0))(story_key, jnp.arange(self.width))

        return jax.vmap(sample_keys)(keys).ravel()

    def advance(self, state: State, logits: Array, rules: Rules) -> State:
        """Writes each unfinished sample's next token, and marks the stories whose samples have all finished."""
        logits = rules.apply(logits, state.tokens, state.position)
        sample_keys = cast(Array, state.search)
        picked = self.pick(logits.reshape(-1, logits.shape[-1]), sample_keys, state.position)
        next_tokens = jnp.where(rules.finished(state.tokens), -1, picked.reshape(-1, self.width))
        tokens = state.tokens.at[..., state.position + 1].set(next_tokens)
        return state.replace(tokens=tokens, done=rules.finished(tokens).all(axis=1))

    def result(self, state: State) -> Array:
        """Returns the tokens that each sample has written, after the start token."""
        return state.tokens


def decode[Cache: Reorderable](
    step: Step[Cache],
    cache: Cache,
    start: int,
    length: int,
    rules: Rules,
    search: Search,
    keys: Array,
    grown: Callable[[Cache, int], Cache] | None = None,
) -> Int[Array, "batch samples length"]:
    """Writes a batch of stories, one token at a time.

    Args:
        step: The model's step, which gives the logits of each row's next token.
        cache: The model's state before the first step.
        start: The token that every sample starts from.
        length: The most tokens that a sample may have.
        rules: The rules that change the logits and say when a sample is finished.
        search: The way in which tokens are picked.
        keys: A random key for each story, so that a story does not depend on the others in its batch.
        grown: Returns a cache with room for a number of tokens. A step reads all of that room, used or not, so with
            many rows the cache is grown in stages.

    Returns:
        Each sample's tokens without the start token, padded with -1.
    """
    batch = len(rules.passage_counts)
    tokens = jnp.full((batch, search.width, length + 1), -1).at[..., 0].set(start)

    def write_one_token(state: State) -> State:
        last_tokens = jnp.maximum(state.tokens[..., state.position], 0)  # A finished sample has -1 there.
        passages_closed = rules.vocabulary.count_passages(state.tokens)
        logits, cache = step(cast(Cache, state.cache), last_tokens.ravel(), state.position, passages_closed.ravel())
        state = search.advance(state.replace(cache=cache), logits.reshape(batch, search.width, -1), rules)
        return state.replace(position=state.position + 1)

    def goes_on(limit: int, state: State) -> Array:
        return (state.position < limit) & ~state.done.all()

    state = State(
        position=jnp.int32(0),
        tokens=tokens,
        cache=cache,
        done=jnp.zeros(batch, bool),
        search=search.begin(tokens, keys),
    )
    has_many_rows = batch * search.width >= _MIN_ROWS_FOR_STAGES
    stages = _CACHE_STAGES if grown and has_many_rows else 1
    for stage in range(1, stages + 1):
        limit = length * stage // stages
        if grown:
            state = state.replace(cache=grown(cast(Cache, state.cache), limit))
        state = jax.lax.while_loop(functools.partial(goes_on, limit), write_one_token, state)
    return search.result(state)[..., 1:]
