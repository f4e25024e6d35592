"""Typed settings. Each class defaults to its paper, and a selector's or a writer's own class lies beside its module."""

from vst_jax.config.components import ClassifierConfig, CliqueConfig, Schedule, SelectorConfig, WriterConfig
from vst_jax.config.data import SIGLIP, SPLITS, WINDOW, DataConfig
from vst_jax.config.decoding import DecodingConfig, RankingConfig
from vst_jax.config.recipe import Recipe
from vst_jax.config.seeing import CaptionerConfig, OccasionConfig

__all__ = [
    "SIGLIP",
    "SPLITS",
    "WINDOW",
    "CaptionerConfig",
    "ClassifierConfig",
    "CliqueConfig",
    "DataConfig",
    "DecodingConfig",
    "OccasionConfig",
    "RankingConfig",
    "Recipe",
    "Schedule",
    "SelectorConfig",
    "WriterConfig",
]
