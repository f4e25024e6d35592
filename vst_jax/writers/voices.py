"""The settings of a writer that learns voices. Neither paper has these."""

import dataclasses
from typing import Annotated

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from vst_jax.config import Recipe, WriterConfig
from vst_jax.config.settings import RESUMABLE, Share


@dataclasses.dataclass(kw_only=True)
class VoicedWriterConfig(WriterConfig):
    """The base of the settings of a writer that can have voices."""

    voices: bool = (
        False  # Learn the voices of the written corpus or, from runs of five utterances, Image-Chat's traits.
    )
    preset_examples: NonNegativeInt = 300  # An epoch has this many such runs for each of the persona paper's five.
    story_repeats: PositiveInt = 3  # An epoch then shows each utterance once, and each story this often.
    unvoiced: Share = 0.15  # The share of those runs that come without their voice, as the stories do.
    guidance_scale: Annotated[NonNegativeFloat, RESUMABLE] = 2.0  # The scale of guidance at a strength of one.
    # A voice raises a token only if its log-probability is within this of the best one's.
    guidance_margin: Annotated[NonNegativeFloat, RESUMABLE] = 5.0

    def rules(self, recipe: Recipe) -> dict[str, bool]:
        """Returns the rules of every writer, and that voices must come from somewhere."""
        has_source = not self.voices or recipe.data.image_chat or recipe.data.written or bool(self.start_from)
        return super().rules(recipe) | {
            "voices needs data.written or data.image_chat, or a writer to start from": has_source
        }


def voice_settings(config: WriterConfig) -> VoicedWriterConfig | None:
    """Returns a writer's settings if it has voices, and else None."""
    return config if isinstance(config, VoicedWriterConfig) and config.voices else None
