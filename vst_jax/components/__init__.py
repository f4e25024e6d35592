"""What selectors, writers and classifiers have in common, which is all that the training loop knows of a model."""

from vst_jax.components.base import BatchInfo, Component, Environment, Lengths, Rngs, Stage
from vst_jax.components.losses import Losses, token_losses

__all__ = ["BatchInfo", "Component", "Environment", "Lengths", "Losses", "Rngs", "Stage", "token_losses"]
