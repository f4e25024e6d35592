"""The settings of writing a story, and of choosing it among several drafts."""

import dataclasses
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from vst_jax.config.settings import Probability, Settings

Temperature = Annotated[float, Field(ge=1e-3)]
Strength = Annotated[float, Field(ge=0, le=4)]
SampleCount = Annotated[int, Field(ge=1, le=64)]


@dataclasses.dataclass(kw_only=True)
class DecodingConfig(Settings):
    """How a writer picks its tokens. The default is the nucleus sampling of Chen et al. (2021)."""

    method: Literal["nucleus", "greedy", "beam", "counted"] = "nucleus"
    temperature: Temperature = 0.9
    top_p: Probability = 0.9
    beams: PositiveInt = 3
    length_penalty: float = 1.0  # Beam search divides a score by the length to this power.
    draws: PositiveInt = 100  # The `counted` method takes the commonest token of this many draws.
    placeholders: bool = True  # Let `vst generate` write VIST's "[male]" and "location", as the references do.
    # The type of the writer's matrix products. `auto` is bfloat16 on an accelerator, and float32 on a CPU.
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    min_passage_words: NonNegativeInt = 3  # No passage may close with fewer words.
    # A story that fails the filter is sampled again, once at each temperature. A very sure model needs the last ones.
    rewrite_temperatures: tuple[Temperature, ...] = (1.0, 1.0, 1.0, 1.4, 1.4, 2.0)
    rewrite_top_p: Probability = 0.95
    rewrite_samples: PositiveInt = 4  # Each of those rounds draws at least this many samples.
    name_retries: NonNegativeInt = 2  # A story that lacks a name of its note is written again this often.

    # The rest goes beyond the papers, and is off by default.
    no_repeat_ngram: NonNegativeInt = 0  # No run of this many tokens comes twice. Zero allows it.
    repeat_penalty: NonNegativeFloat = 0.0  # A content word's odds are divided by 1 + this × its uses so far.
    # The standard deviation of a random bias on each token. With it, the seed changes what beam search finds.
    beam_noise: NonNegativeFloat = 0.0
    # A long album's later windows are written with the photo before them in front, so that they do not begin anew.
    lead_in: bool = False
    plan_boost: float = 0.0  # The logit bonus for a planned word in its passage until it is used, times its rarity.
    boosted_tags: NonNegativeInt = 0  # This many of each photo's first tags get that bonus too.
    min_words: NonNegativeInt = 0  # The first sentence of each of its passages has at least this many words.
    candidates: SampleCount = 1  # A story is the best of this many nucleus samples.
    strength: Strength = 1.0  # How strongly a voice is applied, if one is asked for. Zero is not at all.


@dataclasses.dataclass(kw_only=True)
class RankingConfig(Settings):
    """What a draft gains or loses when a story is chosen among several, beside its agreement with the others."""

    expected: NonNegativeFloat = 2.0  # The bonus for a concept, times its M_I.
    shown: NonNegativeFloat = 0.1  # The bonus for a thing that its photo shows.
    absent: NonNegativeFloat = 0.1  # The penalty for a thing that its photo does not show.
    mistaken: NonNegativeFloat = 0.5  # The penalty for "he" where the photo shows a woman, and the other way round.
    repeated: NonNegativeFloat = 0.2  # The penalty for a concept that is used again.
    unknown: NonNegativeFloat = 0.5  # The penalty for a word that no training text has twice.
    length: NonNegativeFloat = 0.025  # The penalty for any word, since a longer story collects more of the bonuses.
    heard: NonNegativeFloat = 1.0  # The penalty for phrases of an earlier window, or of an earlier sample.
    repeated_passage: NonNegativeFloat = 100.0  # The penalty for a draft that has one passage twice.

    shown_above: float = 1.5  # A photo shows a word if their standardised cosine is above this.
    absent_below: float = 0.5  # A photo does not show a word if their standardised cosine is below this.
    max_margin: NonNegativeFloat = 2.0  # A cosine counts for no more than this distance from those two thresholds.
    heard_order: PositiveInt = 3  # The length, in words, of a phrase that counts as heard before.
    unknown_letters: PositiveInt = 3  # A shorter word never counts as unknown.
    agreement_order: PositiveInt = 3  # Drafts are compared by n-grams up to this length.
    agreement_floor: NonNegativeFloat = 0.05  # This is added to a word's rarity there, so that every n-gram counts.
