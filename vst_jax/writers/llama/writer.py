"""The Llama writer, in which one decoder reads the photos and the plan, and goes on with the story."""

import functools
from typing import override

import jax.numpy as jnp
from jax import Array

from vst_jax.backbones import pretrained
from vst_jax.types.trees import Params
from vst_jax.writers.llama.config import LlamaWriterConfig
from vst_jax.writers.llama.network import LlamaNetwork, Marks
from vst_jax.writers.pretrained.prompt import SpecialTokens
from vst_jax.writers.pretrained.writer import PretrainedWriter


class LlamaWriter(PretrainedWriter[LlamaWriterConfig, Marks]):
    """Writes a whole window's story with a Llama, from the same prompt as BART's."""

    config_class = LlamaWriterConfig
    base_name = "llama"
    writes_bare_spaces = True

    @override
    def open_base(self) -> pretrained.Pretrained:
        return pretrained.llama(self.config.base, self.dtype, self.environment.recipe.remat)

    @functools.cached_property
    def module(self) -> LlamaNetwork:
        """The writer's Flax module."""
        llama = self.base.module
        return LlamaNetwork(llama, self.adapter(llama.config.hidden_size))

    @override
    def special_tokens(self) -> SpecialTokens:
        # A checkpoint may name several end tokens, or no padding, but always names one start token.
        start = self.base.module.config.bos_token_id
        return SpecialTokens(start, end=start, pad=start)

    @override
    def output_layer(self, base: Params) -> tuple[Array, Array]:
        matrix = base["head"]["kernel"].T if "head" in base else base["tokens"]
        return matrix, jnp.zeros(len(matrix))
