"""Story writers. Each is a prompt, a model with `prefill` and `step`, and a list of logit processors."""

from vst_jax.writers.base import Prefilled, TokenBudget, Writer, WriterInputs

__all__ = ["Prefilled", "TokenBudget", "Writer", "WriterInputs"]
