"""The BART writer, whose encoder reads the photos and the plan, and whose decoder writes the story."""

import functools
from typing import override

from jax import Array

from vst_jax.backbones import pretrained
from vst_jax.types.trees import Params
from vst_jax.writers.bart.config import BartWriterConfig
from vst_jax.writers.bart.network import BartNetwork, Encoding
from vst_jax.writers.pretrained.prompt import SpecialTokens
from vst_jax.writers.pretrained.writer import PretrainedWriter


class BartWriter(PretrainedWriter[BartWriterConfig, Encoding]):
    """Writes a whole window's story with BART, from the projected photos, the plan and the tags."""

    config_class = BartWriterConfig
    base_name = "bart"

    @override
    def open_base(self) -> pretrained.Pretrained:
        return pretrained.bart(self.config.base, self.dtype, self.config.dropout, self.environment.recipe.remat)

    @functools.cached_property
    def module(self) -> BartNetwork:
        """The writer's Flax module."""
        bart = self.base.module
        return BartNetwork(bart, self.adapter(bart.config.d_model))

    @override
    def special_tokens(self) -> SpecialTokens:
        sizes = self.base.module.config
        return SpecialTokens(sizes.bos_token_id, sizes.eos_token_id, sizes.pad_token_id)

    @override
    def output_layer(self, base: Params) -> tuple[Array, Array]:
        return base["tokens"], base["logit_bias"][0]
