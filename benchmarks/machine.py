"""Measures what this machine can do at best, and from that gives the least time that a piece of work could take."""

import dataclasses
import functools
import timeit
from typing import get_args

import jax
import jax.numpy as jnp

from benchmarks.timing import in_new_process
from vst_jax.backbones.bart import BartConfig
from vst_jax.config.data import Dtype

DTYPES: tuple[str, ...] = get_args(Dtype)


@dataclasses.dataclass(frozen=True)
class Machine:
    """The measured limits of the default device."""

    gpu: bool
    rates: dict[str, float]  # The FLOP/s of a matrix product, for each type.
    bandwidth: float  # The bytes that it reads from memory in a second.

    def floor(self, dtype: str, weights: float, rows: float, more_bytes: float = 0.0) -> float:
        """Returns the least seconds that it takes to multiply some vectors through some weights.

        Args:
            dtype: The type of the weights and of the products.
            weights: The number of weights, each of which must be read once.
            rows: The number of vectors.
            more_bytes: What must be read beside the weights.
        """
        computing = 2 * weights * rows / self.rates[dtype]
        reading = (weights * jnp.dtype(dtype).itemsize + more_bytes) / self.bandwidth
        return max(computing, reading)


def _rate(dtype: str, rows: int, inputs: int, outputs: int) -> float:
    """Returns the best FLOP/s of a matrix product of this shape."""
    vectors = jnp.ones((rows, inputs), dtype)
    matrix = jnp.ones((outputs, inputs), dtype)
    product = jax.jit(functools.partial(jnp.einsum, "ri,oi->ro", preferred_element_type=jnp.float32))
    seconds = min(timeit.repeat(lambda: product(vectors, matrix).block_until_ready(), number=1, repeat=8))
    return 2 * rows * inputs * outputs / seconds


def _measure() -> Machine:
    gpu = jax.default_backend() == "gpu"
    shapes = [(8192, 8192, 8192)] if gpu else [(2048, 2048, 2048), (2048, 768, 3072)]
    rates = {}
    for dtype in DTYPES:
        rates[dtype] = max(_rate(dtype, *shape) for shape in shapes)
    # One vector through a huge matrix waits on memory alone, and reads four bytes for every two operations.
    bandwidth = 2 * _rate("float32", 1, 1024, 2**20 if gpu else 2**17)
    return Machine(gpu, rates, bandwidth)


@functools.cache
def machine() -> Machine:
    """Returns this machine's limits. The first call measures and prints them."""
    limits = in_new_process(_measure).result
    rates = ", ".join(f"{rate / 1e9:.0f} GFLOP/s in {dtype}" for dtype, rate in limits.rates.items())
    print(f"(this machine, with JAX {jax.__version__}: {rates}, {limits.bandwidth / 1e9:.0f} GB/s)")
    return limits


def bart_weights(config: BartConfig) -> tuple[int, int]:
    """Returns the number of weights that each source token is multiplied through, and that each target token is."""
    width = config.d_model
    source = config.encoder_layers * (4 * width + 2 * config.encoder_ffn_dim) + config.decoder_layers * 2 * width
    target = config.decoder_layers * (6 * width + 2 * config.decoder_ffn_dim) + config.vocab_size
    return width * source, width * target
