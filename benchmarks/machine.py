"""What this machine can do at best, measured now; and from that, the least time that a piece of work could take."""

import dataclasses
import functools
import timeit

import jax
import jax.numpy as jnp

from benchmarks.timing import in_new_process
from vst_jax.backbones.bart import BartConfig
from vst_jax.config import DTYPES


@dataclasses.dataclass(frozen=True)
class Machine:
    gpu: bool
    rates: dict[str, float]  # Matrix FLOP/s, by type.
    bandwidth: float  # Bytes a second.

    def floor(self, dtype: str, weights: float, rows: float, more_bytes: float = 0.0) -> float:
        """Seconds to multiply `rows` vectors through so many weights, which must be read once."""
        return max(
            2 * weights * rows / self.rates[dtype], (weights * jnp.dtype(dtype).itemsize + more_bytes) / self.bandwidth
        )


def _rate(dtype: str, rows: int, inputs: int, outputs: int) -> float:
    a, b = jnp.ones((rows, inputs), dtype), jnp.ones((outputs, inputs), dtype)
    product = jax.jit(functools.partial(jnp.einsum, "ri,oi->ro", preferred_element_type=jnp.float32))
    return (
        2 * rows * inputs * outputs / min(timeit.repeat(lambda: product(a, b).block_until_ready(), number=1, repeat=8))
    )


def _measure() -> Machine:
    gpu = jax.default_backend() == "gpu"
    shapes = [(8192, 8192, 8192)] if gpu else [(2048, 2048, 2048), (2048, 768, 3072)]
    rates = {dtype: max(_rate(dtype, *shape) for shape in shapes) for dtype in DTYPES}
    return Machine(gpu, rates, 2 * _rate("float32", 1, 1024, 1 << (20 if gpu else 17)))


@functools.cache
def machine() -> Machine:
    found = in_new_process(_measure)[0]
    rates = ", ".join(f"{rate / 1e9:.0f} GFLOP/s in {dtype}" for dtype, rate in found.rates.items())
    print(f"(this machine, with JAX {jax.__version__}: {rates}, {found.bandwidth / 1e9:.0f} GB/s)")
    return found


def bart_weights(shape: BartConfig) -> tuple[int, int]:
    """How many weights each source token is multiplied through, and each target token."""
    width = shape.d_model
    source = shape.encoder_layers * (4 * width + 2 * shape.encoder_ffn_dim) + shape.decoder_layers * 2 * width
    return width * source, width * (shape.decoder_layers * (6 * width + 2 * shape.decoder_ffn_dim) + shape.vocab_size)
