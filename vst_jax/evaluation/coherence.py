"""Measures whether a story's sentences are in a sensible order, with a small language model."""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array
from jaxtyping import Float, Int

from vst_jax.backbones import pretrained
from vst_jax.evaluation.metrics import Metric, mean_of_means, prose_sentences
from vst_jax.parallel.devices import cache_compilations, for_backend, one_device
from vst_jax.parallel.padding import map_by_length
from vst_jax.types.trees import AnyArray, Params

LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_LEAD_IN = "The story of our day:"
_LENGTHS = (32, 48, 128)  # A pair is padded to one of these, and cut to the last.
_CPU_BATCH_SIZES = (8,)
_ACCELERATOR_BATCH_SIZES = (64,)


def metric(texts: Sequence[str]) -> Metric:
    """Returns the mean chance that two neighbouring sentences come in their order, and not in the other.

    RoViST-C (Wang et al. 2022) trains a classifier for this. Here the chance is the one order's share of the two
    orders' likelihoods, so sentences in a random order score about a half. A story of one sentence does not count.

    Args:
        texts: The tokenised stories.
    """
    stories = [list(itertools.pairwise(prose_sentences(text))) for text in texts]
    pairs = sorted({either for story in stories for pair in story for either in (pair, pair[::-1])})
    likelihoods = dict(zip(pairs, log_likelihoods([" ".join([_LEAD_IN, *pair]) for pair in pairs]), strict=True))
    return mean_of_means(
        [scipy.special.expit(likelihoods[pair] - likelihoods[pair[::-1]]) for pair in story] for story in stories
    )


def log_likelihoods(texts: Sequence[str]) -> Float[np.ndarray, " texts"]:
    """Returns the language model's log likelihood of each text, given its first token."""
    if not texts:
        return np.zeros(0)
    cache_compilations()
    model = pretrained.llama(LANGUAGE_MODEL)
    devices = one_device()

    def score(params: Params, tokens: Int[AnyArray, "batch length"]) -> Float[Array, " batch"]:
        ids = jnp.maximum(tokens, 0)
        log_chances = jax.nn.log_softmax(model.module.apply({"params": params}, ids[:, :-1]))
        of_next = jnp.take_along_axis(log_chances, ids[:, 1:, None], axis=-1)[..., 0]
        return jnp.where(tokens[:, 1:] >= 0, of_next, 0).sum(axis=1)

    compiled = devices.compile_rows(score)
    params = devices.replicate(model.params())
    sizes = for_backend(_CPU_BATCH_SIZES, _ACCELERATOR_BATCH_SIZES)
    rows = [encoding.ids for encoding in model.tokenizer().encode_batch(texts, add_special_tokens=False)]
    return map_by_length(lambda tokens: np.asarray(devices.map_rows(compiled, params, tokens, sizes)), rows, _LENGTHS)
