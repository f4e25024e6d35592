"""Names for arrays and for trees of them."""

from typing import Any

PyTree = Any  # Any nesting of arrays that JAX can map over.
Params = dict[str, Any]  # A Flax module's parameters: nested dicts, with arrays as leaves.
