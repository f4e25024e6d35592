"""Photos in, a story out, and the reasons in plain view."""

import importlib
from typing import TYPE_CHECKING, Any

from vst_jax.errors import UserError

if TYPE_CHECKING:
    from vst_jax.inspection import Inspector
    from vst_jax.storytelling.storyteller import Story, Storyteller

__all__ = ["Inspector", "Story", "Storyteller", "UserError"]


def __getattr__(name: str) -> Any:
    # Importing JAX takes a second, which `vst --help` should not pay.
    if name in __all__:
        home = "inspection" if name == "Inspector" else "storytelling.storyteller"
        return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
