"""Names for arrays and for trees of them."""

from typing import Any

import jax
import numpy as np

AnyArray = np.ndarray | jax.Array  # A record of inputs is built of NumPy's arrays, and has JAX's on the device.
PyTree = Any  # Any nesting of arrays that JAX can map over.
Params = dict[str, Any]  # A Flax module's parameters: nested dicts, with arrays as leaves.
