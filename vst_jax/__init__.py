"""Photos in, a story out, and the reasons in plain view."""

from typing import TYPE_CHECKING, Any

from vst_jax.errors import UserError

if TYPE_CHECKING:
    from vst_jax.storyteller import Story, Storyteller

__all__ = ["Story", "Storyteller", "UserError"]


def __getattr__(name: str) -> Any:
    # Importing JAX takes a second, which `vst --help` should not pay.
    if name in __all__:
        from vst_jax import storyteller

        return getattr(storyteller, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
