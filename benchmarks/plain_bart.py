"""Runs BART from tokens to tokens on our decoding loop. With no photos, it can be held to transformers' `generate`."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int

from vst_jax.backbones import pretrained
from vst_jax.backbones.bart import Bart, empty_cache
from vst_jax.decoding.loop import Search, decode
from vst_jax.decoding.processors import NoRepeatNgram, PassageEnd
from vst_jax.decoding.rules import LogitProcessor, Rules, Vocabulary
from vst_jax.nn.cache import Cache
from vst_jax.nn.head import decoding_head, head_logits
from vst_jax.types.trees import Params


def decoding_weights(base: pretrained.Pretrained) -> Params:
    """Reads a BART's weights, and lays them out as `generate` takes them."""
    params = base.params()
    module = base.module
    head = decoding_head(params["tokens"], params["logit_bias"][0], module.dtype)
    return pretrained.cast_matrices(params, module.dtype, "tokens") | {"head": head}


@jax.jit(static_argnames=("module", "length", "no_repeat_ngram"))
def generate(
    module: Bart,
    params: Params,
    source: Int[Array, "batch source"],
    mask: Bool[Array, "batch source"],
    search: Search,
    length: int,
    min_length: int = 0,
    no_repeat_ngram: int = 0,
    seed: int = 0,
) -> Int[Array, "batch length"]:
    """Returns the tokens of the first sample or the best beam for each source, padded with -1.

    Args:
        module: The BART.
        params: What `decoding_weights` gave.
        source: The encoder's tokens.
        mask: It marks those that are no padding.
        search: The way in which tokens are picked.
        length: As `max_new_tokens` in transformers, with a forced end token.
        min_length: As `min_new_tokens`.
        no_repeat_ngram: As `no_repeat_ngram_size`.
        seed: The random seed of a search that samples.
    """
    config = module.config
    encoder = module.bind({"params": params})
    memory = encoder.encode(encoder.embed(source), mask)

    def step(cache: Cache, tokens: Array, position: Array, _passage: Array) -> tuple[Array, Cache]:
        decoder = module.bind({"params": params})
        x, new_cache = decoder.decode(decoder.embed(tokens[:, None]), memory, mask, cache, position)
        assert new_cache is not None
        return head_logits(params["head"], x[:, 0]), new_cache

    processors: list[LogitProcessor] = [NoRepeatNgram(no_repeat_ngram)] if no_repeat_ngram else []
    processors.append(PassageEnd(min_length))
    rules = Rules(Vocabulary.plain(config.vocab_size, config.eos_token_id), jnp.ones(len(source), int), processors)
    cache = empty_cache(config, module.dtype, len(source) * search.width, search.group)
    keys = jax.random.split(jax.random.key(seed), len(source))
    return decode(step, cache, config.decoder_start_token_id, length, rules, search, keys, Cache.grown)[:, 0]
