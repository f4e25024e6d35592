"""Turns plans, and the words that a user wants in or out, into logit processors for a writer of word pieces."""

import dataclasses
import string
from collections.abc import Callable, Sequence

import numpy as np
from pydantic import NonNegativeFloat

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import WINDOW, Recipe
from vst_jax.config.settings import Settings
from vst_jax.decoding.phrases import BannedPhrases, KeptPassages, RequiredPhrases
from vst_jax.decoding.processors import PlanBias
from vst_jax.errors import UserError
from vst_jax.parallel.padding import bucket, padded
from vst_jax.text import prose
from vst_jax.types.drafts import Request
from vst_jax.types.options import MAX_INCLUDED, Concepts, Options

Encode = Callable[[str], list[int]]  # It gives a text's output tokens, after a space. One that cannot be written is -1.
# Arrays are padded to a few fixed sizes, so that few programs are compiled.
_PLANNED_FORMS = (64, 1024)  # For a passage.
_BANNED_PHRASES = (16, 128, 2048)  # For a story.
_PHRASE_TOKENS = 8
_PASSAGES = WINDOW + 1  # A title may follow the last passage, and nothing is asked of it.
_OPENING_WORDS = 2
_RUN_WORDS = 3
_MAX_RUNS = 4
_CASES: tuple[Callable[[str], str], ...] = (str, str.lower, str.capitalize, string.capwords, str.upper)


@dataclasses.dataclass(kw_only=True)
class IncludeConfig(Settings):
    """How hard a writer is pushed towards a phrase that the user includes. See `RequiredPhrases`."""

    first_bias: float = 2.0
    growth: NonNegativeFloat = 0.12
    unbanned_gap: NonNegativeFloat = 8.0


def _boosted_words(request: Request, lexicon: Lexicon, recipe: Recipe) -> Concepts:
    """Returns the plan and the first tags. A tag that stories do not use, such as "indoor", would read as a caption."""
    tags = request.window.tags[:, : recipe.decoding.boosted_tags]
    story_tags = lexicon.decode_rows(np.where(lexicon.story_counts[tags] >= recipe.data.min_count, tags, -1))
    return [list(dict.fromkeys(words + more)) for words, more in zip(request.concepts, story_tags, strict=True)]


def plan_bias(encode: Encode, requests: Sequence[Request], lexicon: Lexicon, recipe: Recipe) -> PlanBias:
    """Returns the bias towards each story's plan. A model says common words unasked, so rare ones get more."""
    # For each story and photo, this maps each form of one token to its bias and to the number of its word.
    passages: dict[tuple[int, int], dict[int, tuple[float, int]]] = {}
    for story, request in enumerate(requests):
        for photo, words in enumerate(_boosted_words(request, lexicon, recipe)):
            forms = passages.setdefault((story, photo), {})
            for number, word in enumerate(words, 1):
                bias = recipe.decoding.plan_boost * lexicon.rarity(word, recipe.data)
                for form in map(encode, lexicon.all_forms(word)):
                    if len(form) == 1:
                        forms[form[0]] = (bias, number)

    size = bucket(max(map(len, passages.values())), _PLANNED_FORMS)
    tokens = np.full((len(requests), _PASSAGES, size), -1, np.int32)
    biases = np.zeros(tokens.shape, np.float32)
    numbers = np.zeros(tokens.shape, np.int32)
    for (story, photo), forms in passages.items():
        for place, (token, (bias, number)) in zip(range(size), forms.items(), strict=False):
            tokens[story, photo, place] = token
            biases[story, photo, place] = bias
            numbers[story, photo, place] = number
    return PlanBias(tokens, biases, numbers, recipe.decoding.repeat_penalty)


def banned_phrases(encode: Encode, excluded: Sequence[Sequence[str]]) -> BannedPhrases:
    """Bans the usual spellings of each story's phrases. The filter on finished stories catches any other."""
    stories = []
    for phrases in excluded:
        spellings = {case(phrase) for phrase in phrases for case in _CASES}
        stories.append([tokens[::-1] for tokens in map(encode, sorted(spellings)) if _can_be_written(tokens)])
    size = bucket(max(map(len, stories)), _BANNED_PHRASES)
    return BannedPhrases(np.stack([padded((rows + [[]] * size)[:size], _PHRASE_TOKENS) for rows in stories]))


def rejected_phrases(options: Options) -> list[str]:
    """Returns the opening of each rejected passage, and some of its runs of words, but none that the user includes.

    With those banned, beam search finds another passage, and not the same one a word apart.
    """
    phrases = []
    for words in (passage.split() for passage in options.rejected if passage):
        runs = [words[start : start + _RUN_WORDS] for start in range(1, len(words) - _RUN_WORDS + 1, 2)]
        phrases += [" ".join(run).rstrip(".,!?") for run in (words[:_OPENING_WORDS], *runs[:_MAX_RUNS])]
    included = " | ".join(phrase for photo in options.included for phrase in photo)
    return [phrase for phrase in phrases if not prose.mentions(included, [phrase])]


def required_phrases(
    encode: Encode, included: Sequence[Sequence[Sequence[str]]], config: IncludeConfig
) -> RequiredPhrases:
    """Returns the demand for the phrases of each story's photos, or refuses one that the model cannot write."""
    array = np.full((len(included), _PASSAGES, MAX_INCLUDED, _PHRASE_TOKENS), -1, np.int32)
    for story, photos in enumerate(included):
        for photo, phrases in enumerate(photos):
            for place, phrase in enumerate(phrases):
                tokens = encode(phrase)
                if not _can_be_written(tokens):
                    cause = "it has no tokens for it" if -1 in tokens else f"it takes over {_PHRASE_TOKENS} tokens"
                    raise UserError(f"include: this model cannot spell {phrase!r}: {cause}")
                array[story, photo, place, : len(tokens)] = tokens
    return RequiredPhrases(array, config.first_bias, config.growth, config.unbanned_gap)


def kept_passages(
    encode: Encode, kept: Sequence[Sequence[str]], end: int, max_tokens: int, config: IncludeConfig
) -> KeptPassages:
    """Returns the processor that forces each story's kept passages, as far as the model can write them.

    They only give the new passages their context. So a word that cannot be spelled is left out, and a long passage is
    cut to its even share of `max_tokens`.
    """
    array = np.full((len(kept), _PASSAGES, max(max_tokens // _PASSAGES, 2)), -1, np.int32)
    for story, passages in enumerate(kept):
        for photo, passage in enumerate(passages):
            if passage:
                tokens = [token for word in map(encode, passage.split()) if -1 not in word for token in word]
                if len(tokens) >= array.shape[-1]:
                    tokens = [*tokens[: array.shape[-1] - 2], tokens[-1]]  # The last is mostly its full stop.
                array[story, photo, : len(tokens) + 1] = [*tokens, end]
    return KeptPassages(array, config.unbanned_gap)


def _can_be_written(tokens: list[int]) -> bool:
    return -1 not in tokens and len(tokens) <= _PHRASE_TOKENS
