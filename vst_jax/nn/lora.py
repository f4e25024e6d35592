"""Low-rank updates (Hu et al. 2021) for every `Linear` layer of a parameter tree."""

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from vst_jax.types.trees import Params


def init(params: Params, rank: int, key: Array) -> Params:
    """Returns the `lora` collection for `params`, which starts as no change at all."""
    shapes = {path[:-1]: value.shape for path, value in flatten_dict(params).items() if path[-1] == "kernel"}
    updates = {}
    for index, (layer, (inputs, outputs)) in enumerate(sorted(shapes.items())):
        down = jax.random.normal(jax.random.fold_in(key, index), (inputs, rank)) / (3 * inputs) ** 0.5
        updates[layer] = {"down": down, "up": jnp.zeros((rank, outputs))}
    return unflatten_dict(updates)


def scaled(lora: Params, scale: float) -> Params:
    """Returns the collection with every update multiplied by `scale`, which is the paper's α / r."""
    return jax.tree.map_with_path(lambda path, matrix: scale * matrix if path[-1].key == "up" else matrix, lora)


def merge(params: Params, lora: Params) -> Params:
    """Folds the updates into the kernels, so that decoding does not pay for them."""
    if "down" in lora:
        update = jnp.matmul(lora["down"], lora["up"], precision="highest")
        return params | {"kernel": params["kernel"] + update}
    return params | {name: merge(params[name], inner) for name, inner in lora.items()}
