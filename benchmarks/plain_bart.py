"""BART from tokens to tokens on our decoding loop, with no photos: what can be held to transformers' `generate`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from vst_jax.decoding.loop import Search, decode
from vst_jax.decoding.rules import Rules, Vocabulary
from vst_jax.models.bart import Bart, empty_cache
from vst_jax.parallel import Tree


@jax.jit(static_argnames=("module", "search", "length", "no_repeat_ngram"))
def generate(
    module: Bart,
    params: Tree,
    source: Array,
    mask: Array,
    search: Search,
    length: int,
    min_length: int = 0,
    no_repeat_ngram: int = 0,
    seed: int = 0,
) -> Array:
    """As `max_new_tokens=length` with a forced end token, and `min_new_tokens=min_length`."""
    shape = module.shape
    apply: Any = functools.partial(module.apply, {"params": params})
    memory, head = apply(apply(source, method="embed"), mask, method="encode"), apply(method="head")

    def step(cache: Tree, last: Array, position: Array, _closed: Array) -> tuple[Array, Tree]:
        x, cache = apply(apply(last[:, None], method="embed"), memory, mask, cache, position, method="decode")
        return apply(x[:, 0], head, method="logits"), cache

    vocabulary = Vocabulary.plain(shape.vocab_size, shape.eos_token_id)
    rules = Rules(vocabulary, jnp.ones(len(source), int), min_length, no_repeat_ngram=no_repeat_ngram)
    cache = empty_cache(shape, len(source) * search.lanes, length)
    keys = jax.random.split(jax.random.key(seed), len(source))
    return decode(step, cache, shape.decoder_start_token_id, length, rules, search, keys)[:, 0]
