"""The recipes of the systems of Chen et al. (2021). At the paper's size, each is its components' defaults."""

import dataclasses

from vst_jax.config import DecodingConfig, Recipe, Schedule, SelectorConfig, WriterConfig
from vst_jax.papers.sizes import is_slice, with_captions_for_photos
from vst_jax.selectors import LearnedSelectorConfig
from vst_jax.selectors.c_attn import CAttnConfig
from vst_jax.selectors.i2c import I2cConfig
from vst_jax.selectors.mcsm import McsmConfig
from vst_jax.selectors.ssm import SsmConfig
from vst_jax.writers.bart.config import BartWriterConfig
from vst_jax.writers.rnn import GruWriterConfig

# KS comes before C_Attn, which reads its attention.
SYSTEMS = "ks inet mcsm_rnn ssm_rnn i2c_rnn c_attn_rnn rand_rnn frequency_rnn mcsm_bart image_bart".split()
BASE_SYSTEM = "mcsm_rnn"  # A researcher's own selector or writer takes the place of this one's.
_SLICE_NOISE = 1.0
_SLICE_RNN_WIDTH = 256
_SLICE_RNN_DROPOUT = 0.3


def system(selector: SelectorConfig, writer: WriterConfig, size: str) -> Recipe:
    """Returns the recipe of a selector and a writer, at the size "paper" or "slice"."""
    method = DecodingConfig() if isinstance(writer, BartWriterConfig) else DecodingConfig(method="beam")
    recipe = Recipe(selector=selector, writer=writer, decoding=method)
    if not is_slice(size):
        return recipe
    return dataclasses.replace(
        recipe,
        checkpoint_every=100,
        data=with_captions_for_photos(recipe.data),
        selector=_slice_selector(selector),
        writer=_slice_writer(writer),
    )


# The settings below were chosen on val.


def _slice_selector(config: SelectorConfig) -> SelectorConfig:
    if not isinstance(config, LearnedSelectorConfig):
        return config
    config = dataclasses.replace(config, feature_noise=_SLICE_NOISE, schedule=Schedule(3.0, learning_rate=1e-3))
    match config:
        case McsmConfig():
            return dataclasses.replace(config, lambda_c=100.0)
        case SsmConfig():
            return dataclasses.replace(config, picks=3, schedule=Schedule(3.0, learning_rate=2e-3))
        case I2cConfig():
            return dataclasses.replace(config, picks=4, schedule=Schedule(4.0, learning_rate=2e-3))
        case CAttnConfig():
            return dataclasses.replace(config, width=_SLICE_RNN_WIDTH, dropout=_SLICE_RNN_DROPOUT)
    return config


def _slice_writer(config: WriterConfig) -> WriterConfig:
    config = dataclasses.replace(config, feature_noise=_SLICE_NOISE)
    match config:
        case GruWriterConfig():
            schedule = Schedule(8.0, 32, 3e-3)
            return dataclasses.replace(config, width=_SLICE_RNN_WIDTH, dropout=_SLICE_RNN_DROPOUT, schedule=schedule)
        case BartWriterConfig():
            return dataclasses.replace(
                config,
                base="facebook/bart-base",
                lora_rank=16,
                prune_tokens=True,
                dropout=0.0,
                tags=min(config.tags, 5),
                projection_schedule=Schedule(0.1),
                schedule=Schedule(2.0, learning_rate=1e-3),
            )
    return config
