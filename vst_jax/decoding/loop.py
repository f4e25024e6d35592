"""The decoding loop. It runs whole on the device; a model brings its step, and a search picks the tokens."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.decoding.rules import Rules
from vst_jax.types.trees import PyTree

# (cache, last tokens, their position, passages closed) -> (logits, cache), with one row for each sample of each story.
Step = Callable[
    [PyTree, Int[Array, " rows"], Array, Int[Array, " rows"]], tuple[Float[Array, "rows vocabulary"], PyTree]
]
_STAGES = 3
_MANY = 32  # Rows. With fewer, the stages save less time than they take to compile.


class State(struct.PyTreeNode):
    """What the loop carries. Each story has several samples; in beam search, those are its beams."""

    position: Array  # Of the last token so far.
    tokens: Int[Array, "batch samples length"]
    cache: PyTree  # The model's: anything that an array of rows can index.
    done: Bool[Array, " batch"]
    search: Any  # The search's own.


class Search(Protocol):
    """A way to pick tokens. It is a pytree, so that its numeric settings are traced and its sizes are static."""

    @property
    def width(self) -> int:
        """The number of samples or beams of each story."""

    @property
    def group(self) -> int:
        """The number of samples that may take over each other's history."""

    def begin(self, tokens: Int[Array, "batch samples length"], keys: Array) -> Any: ...

    def advance(self, state: State, logits: Float[Array, "batch samples vocabulary"], rules: Rules) -> State:
        """Writes the tokens at `state.position + 1`."""

    def result(self, state: State) -> Int[Array, "batch samples length"]: ...


def decode(
    step: Step,
    cache: PyTree,
    start: int,
    length: int,
    rules: Rules,
    search: Search,
    keys: Array,
    grown: Callable[[PyTree, int], PyTree] | None = None,
) -> Int[Array, "batch samples length"]:
    """Returns up to `length` tokens for each sample, and then -1.

    `keys` has a random key for each story, so that its batch does not affect it. `grown` gives a cache room for a
    number of tokens. A step reads all of that room, so with many rows it comes in stages.
    """
    batch = len(rules.passages)
    tokens = jnp.full((batch, search.width, length + 1), -1).at[..., 0].set(start)

    def advance(state: State) -> State:
        last = jnp.maximum(state.tokens[..., state.position], 0)
        logits, cache = step(
            state.cache, last.ravel(), state.position, rules.vocabulary.count_passages(state.tokens).ravel()
        )
        state = search.advance(state.replace(cache=cache), logits.reshape(batch, search.width, -1), rules)
        return state.replace(position=state.position + 1)

    def goes_on(limit: int, state: State) -> Array:
        return (state.position < limit) & ~state.done.all()

    state = State(jnp.int32(0), tokens, cache, jnp.zeros(batch, bool), search.begin(tokens, keys))
    stages = _STAGES if grown and batch * search.width >= _MANY else 1
    for limit in (length * stage // stages for stage in range(1, stages + 1)):
        state = state.replace(cache=grown(state.cache, limit)) if grown else state
        state = jax.lax.while_loop(functools.partial(goes_on, limit), advance, state)
    return search.result(state)[..., 1:]
