"""Names for arrays and for trees of them."""

from typing import Any, NamedTuple

import jax
import numpy as np

AnyArray = np.ndarray | jax.Array  # A record of inputs is built of NumPy's arrays, and has JAX's on the device.
PyTree = Any  # Any nesting of arrays, for code that only stores or moves it.
Params = dict[str, Any]  # A Flax module's parameters: nested dicts, with arrays as leaves.


class Weights[Constants](NamedTuple):
    """What a trained component computes with."""

    params: Params
    constants: Constants  # The arrays that are not learned.
