"""Layers that the models share. Matrix products take `dtype` inputs; everything between them is float32."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

KeysValues = tuple[Float[Array, "batch heads size length"], Float[Array, "batch heads length size"]]
MASKED = -1e9  # Finite, so that a row with nothing to attend to gives no NaN.
BLOCK = 256  # The searches take logits in blocks of so many, and must pad those that do not come so.
LORA_SCALE = 2.0
ACTIVATIONS: dict[str, Any] = {  # By their names in Hugging Face configs.
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_pytorch_tanh": jax.nn.gelu,
    "relu": jax.nn.relu,
}


def _dot(spec: str, a: Array, b: Array, dtype: str) -> Array:
    return jnp.einsum(spec, a.astype(dtype), b.astype(dtype), preferred_element_type=jnp.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 3))
def product(spec: str, a: Array, b: Array, dtype: str) -> Array:
    """An einsum of two arrays in `dtype` with a float32 result. JAX's own gradient would run in float32."""
    return _dot(spec, a, b, dtype)


def _product_forward(spec: str, a: Array, b: Array, dtype: str) -> tuple[Array, tuple[Array, Array]]:
    return _dot(spec, a, b, dtype), (a, b)


def _product_backward(spec: str, dtype: str, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    a, b = saved
    left, right, out = spec.replace("->", ",").split(",")
    return (
        _dot(f"{out},{right}->{left}", grad, b, dtype).astype(a.dtype),
        _dot(f"{left},{out}->{right}", a, grad, dtype).astype(b.dtype),
    )


product.defvjp(_product_forward, _product_backward)


def project(x: Array, matrix: Array, dtype: str, spec: str = "ni,io->no") -> Array:
    """Multiplies the last axis by a matrix, as one two-dimensional product."""
    return product(spec, x.reshape(-1, x.shape[-1]), matrix, dtype).reshape(*x.shape[:-1], -1)


class Linear(nn.Module):
    """A dense layer, plus a low-rank update where the `lora` collection holds one for it."""

    features: int
    dtype: str = "float32"
    kernel_init: Any = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch features"]:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        y = project(x, kernel, self.dtype) + self.param("bias", nn.initializers.zeros, (self.features,))
        if self.has_variable("lora", "down"):
            narrow = project(x, self.get_variable("lora", "down"), self.dtype)
            y += project(LORA_SCALE * narrow, self.get_variable("lora", "up"), self.dtype)
        return y


def _split_heads(x: Float[Array, "batch length width"], heads: int) -> Float[Array, "batch heads length size"]:
    return x.reshape(*x.shape[:-1], heads, -1).swapaxes(-2, -3)


def keys_values(keys: Float[Array, "batch length width"], values: Array, heads: int) -> KeysValues:
    """As `attend` reads them fastest: each with the axis that is summed over before the last."""
    return _split_heads(keys, heads).swapaxes(-1, -2), _split_heads(values, heads)


def attend(
    query: Float[Array, "batch queries width"],
    source: KeysValues,
    dtype: str,
    mask: Bool[Array, "#batch 1 #queries length"] | None = None,
) -> Float[Array, "batch queries width"]:
    """Scaled dot-product attention."""
    keys, values = source

    def times(rows: Array, matrices: Array) -> Array:
        if rows.shape[2] == 1 and dtype == "float32":  # As a product of single rows, it would take a CPU twice as long.
            return (rows.swapaxes(2, 3) * matrices).sum(axis=2, keepdims=True)
        return product("bhqi,bhio->bhqo", rows, matrices, dtype)

    scores = times(_split_heads(query, keys.shape[1]) * keys.shape[2] ** -0.5, keys)
    weights = jax.nn.softmax(scores if mask is None else jnp.where(mask, scores, MASKED))
    return times(weights, values).swapaxes(1, 2).reshape(query.shape)


def dropout(module: nn.Module, x: Array, rate: float) -> Array:
    """Dropout, active whenever the module is given a `dropout` key."""
    if not rate or not module.has_rng("dropout"):
        return x
    dropped = round(256 * rate)  # A byte of randomness a value costs a quarter of a float's.
    kept = jax.random.bits(module.make_rng("dropout"), x.shape, jnp.uint8) >= dropped
    return jnp.where(kept, x / (1 - dropped / 256), 0)


def standardised(vectors: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
    """Scales unit-length vectors to unit variance."""
    return vectors * vectors.shape[-1] ** 0.5
