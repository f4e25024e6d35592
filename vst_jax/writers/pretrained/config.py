"""The settings that all writers on a pretrained language model have."""

import dataclasses
from typing import Annotated, override

from pydantic import Field, NonNegativeInt, PositiveFloat

from vst_jax.config import Recipe, Schedule
from vst_jax.config.settings import RESUMABLE, Share
from vst_jax.writers.steering import IncludeConfig
from vst_jax.writers.voices import VoicedWriterConfig


@dataclasses.dataclass(kw_only=True)
class PretrainedWriterConfig(VoicedWriterConfig):
    """The settings of a writer on a pretrained model, by default as Chen et al. (2021) have them for BART."""

    concepts: bool = True  # Whether it reads the plan.
    tags: NonNegativeInt = 10  # It reads this many of each photo's tags.
    max_tokens: Annotated[int, Field(ge=8)] = 128  # A story that it writes has at most this many tokens.
    reserved: Annotated[Share, RESUMABLE] = 0.5  # Each passage is sure of this much of its even share of those.
    # The first stage trains only what is new beside the base model, and the second everything.
    projection_schedule: Schedule = dataclasses.field(default_factory=lambda: Schedule.constant(5.0, 32, 4e-4))
    schedule: Schedule = dataclasses.field(default_factory=lambda: Schedule.constant(5.0, 32, 4e-5))

    # The rest goes beyond the paper, and is off by default.
    lora_rank: NonNegativeInt = 0  # Above zero, a LoRA of this rank is trained and the base model is frozen.
    lora_scale: PositiveFloat = 2.0  # The factor on its updates, which is α / r.
    photo_marks: bool = False  # Add a learned vector for its photo, and for that photo's role, to every token.
    prune_tokens: bool = False  # Write only the tokens of the training stories and of the concepts.
    retag: bool = False  # In training, take the tags from the noisy features, since those of real photos err too.
    captions: bool = False  # Read a photo's caption, where it has one.
    caption_tags: NonNegativeInt = 3  # Beside a caption it reads only this many tags, the first that add to it.
    notes: bool = False  # Read a user's note, and write its names into the story.
    titles: bool = False  # Write a title after the last passage.
    include: Annotated[IncludeConfig, RESUMABLE] = dataclasses.field(default_factory=IncludeConfig)

    @override
    def rules(self, recipe: Recipe) -> dict[str, bool]:
        can_retag = not self.retag or recipe.data.backbone == recipe.data.siglip
        return super().rules(recipe) | {"retag needs data.backbone to be data.siglip": can_retag}

    @override
    def takes_notes(self) -> bool:
        return self.notes

    @override
    def writes_titles(self) -> bool:
        return self.titles

    @override
    def reads_captions(self) -> bool:
        return self.captions

    @override
    def needs_base_weights(self) -> bool:
        return self.lora_rank > 0
