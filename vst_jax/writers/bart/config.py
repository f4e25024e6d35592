"""The settings of the BART writer."""

import dataclasses
from typing import override

from vst_jax.config.settings import BaseModelName, DropoutRate
from vst_jax.writers.pretrained.config import PretrainedWriterConfig


@dataclasses.dataclass(kw_only=True)
class BartWriterConfig(PretrainedWriterConfig):
    """The settings of the BART writer, by default as in Chen et al. (2021)."""

    kind: str = "bart"
    base: BaseModelName = "facebook/bart-large"
    dropout: DropoutRate = 0.1

    @override
    def base_model(self) -> str:
        return self.base
