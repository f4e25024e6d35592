"""Low-rank updates (Hu et al. 2021) for every `Linear` layer of a parameter tree."""

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from vst_jax.nn.layers import LORA_SCALE
from vst_jax.types.trees import PyTree


def init(params: PyTree, rank: int, key: Array) -> PyTree:
    """The `lora` collection for `params`. It starts as no change at all."""
    kernels = {path[:-1]: value.shape for path, value in flatten_dict(params).items() if path[-1] == "kernel"}
    updates = {}
    for index, (layer, (inputs, outputs)) in enumerate(sorted(kernels.items())):
        down = jax.random.normal(jax.random.fold_in(key, index), (inputs, rank)) / (3 * inputs) ** 0.5
        updates[layer] = {"down": down, "up": jnp.zeros((rank, outputs))}
    return unflatten_dict(updates)


def merge(params: PyTree, lora: PyTree) -> PyTree:
    """Folds the updates into the kernels, so that decoding does not pay for them."""
    if "down" in lora:
        update = jnp.matmul(LORA_SCALE * lora["down"], lora["up"], precision="highest")
        return params | {"kernel": params["kernel"] + update}
    return params | {name: merge(params[name], inner) for name, inner in lora.items()}
