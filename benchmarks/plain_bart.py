"""BART from tokens to tokens on our decoding loop, with no photos: what can be held to transformers' `generate`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from vst_jax.backbones import pretrained
from vst_jax.backbones.bart import Bart, Cache, decoding_head, head_logits
from vst_jax.decoding.loop import Search, decode
from vst_jax.decoding.processors import NoRepeatNgram, PassageEnd
from vst_jax.decoding.rules import LogitProcessor, Rules, Vocabulary
from vst_jax.types.trees import PyTree


def decoding_weights(base: pretrained.Pretrained) -> PyTree:
    params, module = base.params(), base.module
    head = decoding_head(params, np.arange(module.config.vocab_size), module.dtype)
    return pretrained.cast_matrices(params, module.dtype, "tokens") | {"head": head}


@jax.jit(static_argnames=("module", "length", "no_repeat_ngram"))
def generate(
    module: Bart,
    params: PyTree,
    source: Array,
    mask: Array,
    search: Search,
    length: int,
    min_length: int = 0,
    no_repeat_ngram: int = 0,
    seed: int = 0,
) -> Array:
    """As `max_new_tokens=length` with a forced end token, and `min_new_tokens=min_length`."""
    shape = module.config
    apply: Any = functools.partial(module.apply, {"params": params})
    memory = apply(apply(source, method="embed"), mask, method="encode")

    def step(cache: PyTree, last: Array, position: Array, _closed: Array) -> tuple[Array, PyTree]:
        x, cache = apply(apply(last[:, None], method="embed"), memory, mask, cache, position, method="decode")
        return head_logits(params["head"], x[:, 0]), cache

    vocabulary = Vocabulary.plain(shape.vocab_size, shape.eos_token_id)
    processors: list[LogitProcessor] = [NoRepeatNgram(no_repeat_ngram)] if no_repeat_ngram else []
    rules = Rules(vocabulary, jnp.ones(len(source), int), [*processors, PassageEnd(min_length)])
    cache = Cache.empty(shape, module.dtype, len(source) * search.width, search.group)
    keys = jax.random.split(jax.random.key(seed), len(source))
    return decode(step, cache, shape.decoder_start_token_id, length, rules, search, keys, Cache.grown)[:, 0]
