"""Shapes in annotations, as in `Float[Array, "batch width"]`. They are jaxtyping's, which only mypy needs."""

from typing import TYPE_CHECKING, Annotated

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int, UInt8
else:
    Bool = Float = Int = UInt8 = Annotated

__all__ = ["Bool", "Float", "Int", "UInt8"]
