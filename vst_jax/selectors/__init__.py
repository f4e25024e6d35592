"""Concept selectors, which make the plan. Each kind has one module, with its settings, its network and its loss."""

from vst_jax.selectors.base import LearnedSelector, LearnedSelectorConfig, Selector

__all__ = ["LearnedSelector", "LearnedSelectorConfig", "Selector"]
