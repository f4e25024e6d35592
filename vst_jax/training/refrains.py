"""Lets a model repeat itself if its training stories do, as those of a fixed form must."""

import collections
import dataclasses
import logging
from collections.abc import Sequence

from vst_jax.config import Recipe
from vst_jax.storytelling.ranking import ngrams
from vst_jax.text.lemmas import concepts_in
from vst_jax.types.examples import Example

_MIN_PASSAGES = 3
_RUN_TOKENS = 3


def has_refrain(passages: Sequence[str]) -> bool:
    """Says whether a concept, or a run of tokens, is in several of a story's tokenised passages."""
    counts: collections.Counter[object] = collections.Counter()
    for passage in passages:
        counts.update({*concepts_in(passage), *ngrams(passage.split(), _RUN_TOKENS)})
    return max(counts.values(), default=0) >= _MIN_PASSAGES


def with_refrains_allowed(recipe: Recipe, training: Sequence[Example]) -> Recipe:
    """Returns the recipe without its rules against repeats, if it asks for that and most stories have a refrain."""
    if not recipe.learn_refrains or 2 * sum(has_refrain(example.tokenised) for example in training) <= len(training):
        return recipe
    logging.getLogger(__name__).info("Most of the stories have a refrain, so this model may repeat itself.")
    decoding = dataclasses.replace(recipe.decoding, no_repeat_ngram=0, repeat_penalty=0.0)
    return dataclasses.replace(recipe, decoding=decoding)
