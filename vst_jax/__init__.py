"""Photos in, a story out, and the reasons in plain view."""

import importlib
from typing import TYPE_CHECKING

from vst_jax.errors import UserError

if TYPE_CHECKING:
    from vst_jax.inspection import Inspector
    from vst_jax.storytelling.choosing import Story
    from vst_jax.storytelling.storyteller import Storyteller

__all__ = ["Inspector", "Story", "Storyteller", "UserError"]
_MODULES = {"Inspector": "inspection", "Story": "storytelling.choosing", "Storyteller": "storytelling.storyteller"}


def __getattr__(name: str) -> object:
    # Importing JAX takes a second, which `vst --help` should not pay.
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
