"""Turns a batch's plans, and the words that its user wants in or out, into logit processors."""

import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import WINDOW, DecodingConfig
from vst_jax.decoding.phrases import BannedPhrases, RequiredPhrases
from vst_jax.decoding.processors import PlanBias
from vst_jax.errors import UserError
from vst_jax.parallel.padding import bucket, padded
from vst_jax.types.options import MAX_INCLUDED

Encode = Callable[[str], list[int]]  # Gives a text's output tokens, after a space; -1 is one that cannot be written.
WordsByPhoto = list[list[str]]
# Arrays are padded to a few fixed sizes, so that few programs are compiled.
_PLANNED_FORMS = (64, 1024)  # In a passage.
_BANNED_PHRASES = (16, 128, 2048)  # In a story.
_PHRASE_TOKENS = 8
_CASES: tuple[Callable[[str], str], ...] = (str, str.lower, str.capitalize, string.capwords, str.upper)


def plan_bias(encode: Encode, lexicon: Lexicon, plans: Sequence[WordsByPhoto], config: DecodingConfig) -> PlanBias:
    """Returns the bias towards each story's plan. A model says common words unasked, so rare ones get more."""
    passages = []
    for plan in plans:
        for words in plan + [[]] * (WINDOW - len(plan)):
            forms = {}
            for number, word in enumerate(words, 1):
                for tokens in map(encode, lexicon.all_forms(word)):
                    if len(tokens) == 1:
                        forms[tokens[0]] = (config.plan_boost * lexicon.rarity(word), number)
            passages.append(forms)
    size = bucket(max(map(len, passages)), _PLANNED_FORMS)
    arrays: Any = (
        padded([list(forms) for forms in passages], size),
        np.array([([bias for bias, _ in forms.values()] + [0] * size)[:size] for forms in passages], np.float32),
        padded([[number for _, number in forms.values()] for forms in passages], size, 0),
    )
    tokens, biases, numbers = (array.reshape(len(plans), WINDOW, size) for array in arrays)
    return PlanBias(tokens, biases, numbers, config.repeat_penalty)


def banned_phrases(encode: Encode, excluded: Sequence[Sequence[str]]) -> BannedPhrases:
    """Bans the usual spellings of each story's phrases. The filter on finished stories catches any other."""
    stories = []
    for phrases in excluded:
        spellings = {case(phrase) for phrase in phrases for case in _CASES}
        stories.append([tokens[::-1] for tokens in map(encode, sorted(spellings)) if _can_be_written(tokens)])
    size = bucket(max(map(len, stories)), _BANNED_PHRASES)
    array: Any = np.stack([padded((rows + [[]] * size)[:size], _PHRASE_TOKENS) for rows in stories])
    return BannedPhrases(array)


def required_phrases(encode: Encode, included: Sequence[WordsByPhoto]) -> RequiredPhrases:
    """Returns the demand for each photo's phrases, or refuses one that the model cannot write."""
    array: Any = np.full((len(included), WINDOW, MAX_INCLUDED, _PHRASE_TOKENS), -1, np.int32)
    for story, photos in enumerate(included):
        for photo, phrases in enumerate(photos):
            for place, phrase in enumerate(phrases):
                tokens = encode(phrase)
                if not _can_be_written(tokens):
                    cause = "it has no tokens for it" if -1 in tokens else f"it takes over {_PHRASE_TOKENS} tokens"
                    raise UserError(f"include: this model cannot spell {phrase!r}: {cause}")
                array[story, photo, place, : len(tokens)] = tokens
    return RequiredPhrases(array)


def _can_be_written(tokens: list[int]) -> bool:
    return -1 not in tokens and len(tokens) <= _PHRASE_TOKENS
