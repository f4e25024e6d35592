"""The layers that the models share.

Matrix products take `dtype` inputs, and everything between them is float32.
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

KeysValues = tuple[Float[Array, "batch heads size length"], Float[Array, "batch heads length size"]]
MASKED = -1e9  # It is finite, so that a row with nothing to attend to gives no NaN.
BLOCK = 256  # The searches take logits in blocks of this many, and must pad those that do not come so.
ACTIVATIONS: dict[str, Any] = {  # By their names in Hugging Face configs.
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_pytorch_tanh": jax.nn.gelu,
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
}


def _einsum(spec: str, a: Array, b: Array, dtype: str) -> Array:
    return jnp.einsum(spec, a.astype(dtype), b.astype(dtype), preferred_element_type=jnp.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 3))
def product(spec: str, a: Array, b: Array, dtype: str) -> Array:
    """Computes an einsum of two arrays in `dtype`, with a float32 result.

    It has a gradient of its own, which also multiplies in `dtype`. JAX's would run in float32.
    """
    return _einsum(spec, a, b, dtype)


def _product_forward(spec: str, a: Array, b: Array, dtype: str) -> tuple[Array, tuple[Array, Array]]:
    return _einsum(spec, a, b, dtype), (a, b)


def _product_backward(spec: str, dtype: str, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    a, b = saved
    a_axes, b_axes, result_axes = spec.replace("->", ",").split(",")
    a_grad = _einsum(f"{result_axes},{b_axes}->{a_axes}", grad, b, dtype).astype(a.dtype)
    b_grad = _einsum(f"{a_axes},{result_axes}->{b_axes}", a, grad, dtype).astype(b.dtype)
    return a_grad, b_grad


product.defvjp(_product_forward, _product_backward)


def project(x: Array, matrix: Array, dtype: str, spec: str = "ni,io->no") -> Array:
    """Multiplies the last axis by a matrix, as one two-dimensional product."""
    rows = x.reshape(-1, x.shape[-1])
    return product(spec, rows, matrix, dtype).reshape(*x.shape[:-1], -1)


class Linear(nn.Module):
    """A dense layer that adds a low-rank update if the `lora` collection holds one for it."""

    features: int
    dtype: str = "float32"
    kernel_init: Any = nn.initializers.lecun_normal()
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch features"]:
        """Projects the last axis of `x` to `features` values."""
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        y = project(x, kernel, self.dtype)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,))
        if self.has_variable("lora", "down"):
            narrow = project(x, self.get_variable("lora", "down"), self.dtype)
            y += project(narrow, self.get_variable("lora", "up"), self.dtype)
        return y


def _split_heads(x: Float[Array, "batch length width"], heads: int) -> Float[Array, "batch heads length size"]:
    return x.reshape(*x.shape[:-1], heads, -1).swapaxes(-2, -3)


def keys_values(keys: Float[Array, "batch length width"], values: Array, heads: int) -> KeysValues:
    """Splits keys and values into heads, each with the axis that `attend` sums over before the last, for speed."""
    return _split_heads(keys, heads).swapaxes(-1, -2), _split_heads(values, heads)


def attend(
    query: Float[Array, "batch queries width"],
    source: KeysValues,
    dtype: str,
    mask: Bool[Array, "#batch 1 #queries length"] | None = None,
) -> Float[Array, "batch queries width"]:
    """Applies scaled dot-product attention. A query sees the keys for which `mask` is true."""
    keys, values = source
    heads, head_size = keys.shape[1:3]
    scaled_query = _split_heads(query, heads) * head_size**-0.5
    scores = _product_by_head(scaled_query, keys, dtype)
    if mask is not None:
        scores = jnp.where(mask, scores, MASKED)
    attended = _product_by_head(jax.nn.softmax(scores), values, dtype)
    return attended.swapaxes(1, 2).reshape(query.shape)


def _product_by_head(
    rows: Float[Array, "batch heads queries inputs"], matrices: Float[Array, "batch heads inputs outputs"], dtype: str
) -> Float[Array, "batch heads queries outputs"]:
    if rows.shape[2] == 1 and dtype == "float32":  # As a product of single rows, it would take a CPU twice as long.
        return (rows.swapaxes(2, 3) * matrices).sum(axis=2, keepdims=True)
    return product("bhqi,bhio->bhqo", rows, matrices, dtype)


def dropout(module: nn.Module, x: Array, rate: float) -> Array:
    """Applies dropout if the module was given a `dropout` key. The rate is rounded to a multiple of 1/256."""
    if not rate or not module.has_rng("dropout"):
        return x
    # Each value draws a random byte, which costs a quarter of what a random float does.
    random_bytes = jax.random.bits(module.make_rng("dropout"), x.shape, jnp.uint8)
    threshold = round(256 * rate)
    return jnp.where(random_bytes >= threshold, x / (1 - threshold / 256), 0)


def standardised(vectors: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
    """Scales unit-length vectors to unit variance."""
    return vectors * vectors.shape[-1] ** 0.5
