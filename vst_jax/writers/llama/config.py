"""The settings of the Llama writer."""

import dataclasses
from typing import override

from vst_jax.config.settings import BaseModelName
from vst_jax.writers.pretrained.config import PretrainedWriterConfig


@dataclasses.dataclass(kw_only=True)
class LlamaWriterConfig(PretrainedWriterConfig):
    """The settings of the Llama writer. Its base model needs a byte-level tokenizer, as SmolLM2 has."""

    kind: str = "llama"
    base: BaseModelName = "HuggingFaceTB/SmolLM2-360M-Instruct"

    @override
    def base_model(self) -> str:
        return self.base
