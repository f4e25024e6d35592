"""The settings of the Glocal writer."""

import dataclasses
from typing import Annotated, Literal, override

from pydantic import PositiveInt

from vst_jax.config import Recipe, Schedule
from vst_jax.config.settings import RESUMABLE, EvenWidth, Share
from vst_jax.writers.word_writer import WordWriterConfig

Variant = Literal["none", "mpp", "lepc", "lepd", "sepc", "sepd"]


@dataclasses.dataclass(kw_only=True)
class GlocalConfig(WordWriterConfig):
    """The settings of Glocal and of its persona variants, by default as in Prabhumoye et al. (2019)."""

    kind: str = "glocal"
    persona: Variant = "none"  # The way in which a persona enters the decoder.
    width: EvenWidth = 1024
    layers: PositiveInt = 2  # The number of LSTM layers, in the encoder and in the decoder.
    embedding: PositiveInt = 256  # The width of a word's embedding. For SEPD it must be BERT's.
    alpha: Share = 0.5  # The weight of the story's loss, against that of the classifiers.
    judged_words: PositiveInt = 24  # The classifiers read this many words of each sentence.
    reserved: Annotated[Share, RESUMABLE] = 0.5  # Each passage is sure of this share of `max_tokens`.
    schedule: Schedule = dataclasses.field(
        default_factory=lambda: Schedule(100.0, 64, 1e-3, warmup=0.0, final_rate=1.0, weight_decay=1e-5, keep="best")
    )

    @override
    def rules(self, recipe: Recipe) -> dict[str, bool]:
        has_classifiers = self.persona == "none" or recipe.classifier.personas != "none"
        return super().rules(recipe) | {"persona needs classifier.personas": has_classifiers}
