"""The settings of what sees more in photos than their tags: the captioner, and the occasion. Neither paper has them."""

import dataclasses

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from vst_jax.config.settings import BaseModelName, Settings

_WORDY_OPENINGS = tuple(f": {word}" for word in ("In", "This", "The", "There", "Here", "I"))


@dataclasses.dataclass(kw_only=True)
class CaptionerConfig(Settings):
    """Which SmolVLM captions the photos, and what it is asked."""

    base: BaseModelName = ""  # With none, a model works from its features and tags alone.
    question: str = "Describe this photo in one short sentence."
    # These keep a caption to its subject: no "In this image we can see", and no signs read out. A colon stands for the
    # caption's start, since the prompt ends in one.
    banned: tuple[str, ...] = (*_WORDY_OPENINGS, " image", " say", " says", " reads", ' "')
    max_tokens: PositiveInt = 22
    no_repeat_ngram: PositiveInt = 4  # No run of this many tokens comes twice.
    # A caption is cut at the first comma after this many words. What follows one, as in ", some of them holding ...",
    # is where it errs most.
    clause_words: PositiveInt = 5
    seeds: NonNegativeInt = 3  # This many of a caption's words lead its photo's tags, and so seed the graph.


@dataclasses.dataclass(kw_only=True)
class OccasionConfig(Settings):
    """How an album's occasion is chosen among those that the model has learned, if it has any."""

    prior: NonNegativeFloat = 0.1  # The weight of the logarithm of an occasion's number of training stories.
    min_fit: float = 2.4  # The best must fit by this many standard deviations of all their cosines, or there is none.
