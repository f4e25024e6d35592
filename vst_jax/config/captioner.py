"""The settings of the captioner, which says in a sentence what each photo shows. Neither paper has one."""

import dataclasses

from pydantic import NonNegativeInt, PositiveInt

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
    seeds: NonNegativeInt = 3  # This many of a caption's words lead its photo's tags, and so seed the graph.
