"""A ResNet of any depth (He et al. 2016), as a frozen feature extractor."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from vst_jax.nn.layers import ACTIVATIONS


@dataclasses.dataclass(frozen=True)
class ResNetConfig:
    """Names and defaults are those of the checkpoints' `config.json`."""

    depths: tuple[int, ...] = (3, 4, 6, 3)
    hidden_sizes: tuple[int, ...] = (256, 512, 1024, 2048)
    embedding_size: int = 64
    layer_type: str = "bottleneck"
    hidden_act: str = "relu"
    downsample_in_first_stage: bool = False
    downsample_in_bottleneck: bool = False


class _ConvNorm(nn.Module):
    """A convolution, then batch norm with its stored statistics."""

    features: int
    size: int
    stride: int
    dtype: str

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        x = jax.lax.conv_general_dilated(
            x.astype(self.dtype),
            self.param("filters", nn.initializers.he_normal(), shape).astype(self.dtype),
            (self.stride, self.stride),
            [(self.size // 2, self.size // 2)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            preferred_element_type=jnp.float32,
        )
        scale, variance = (self.param(name, nn.initializers.ones, shape[-1:]) for name in ("scale", "running_var"))
        bias, mean = (self.param(name, nn.initializers.zeros, shape[-1:]) for name in ("bias", "running_mean"))
        return (x - mean) * (scale * jax.lax.rsqrt(variance + 1e-5)) + bias


class ResNet(nn.Module):
    config: ResNetConfig
    dtype: str = "float32"

    @nn.compact
    def __call__(self, pixels: Float[Array, "batch height width 3"]) -> Float[Array, "batch features"]:
        config = self.config
        x = ACTIVATIONS[config.hidden_act](_ConvNorm(config.embedding_size, 7, 2, self.dtype, name="stem")(pixels))
        x = nn.max_pool(x, (3, 3), (2, 2), [(1, 1), (1, 1)])
        for stage, (depth, width) in enumerate(zip(config.depths, config.hidden_sizes, strict=True)):
            for index in range(depth):
                stride = 2 if index == 0 and (stage > 0 or config.downsample_in_first_stage) else 1
                x = self._block(f"stages_{stage}_layers_{index}", x, width, stride)
        return x.mean(axis=(1, 2))

    def _block(self, name: str, x: Array, width: int, stride: int) -> Array:
        act = ACTIVATIONS[self.config.hidden_act]
        if self.config.layer_type == "basic":
            convolutions = [(width, 3, stride), (width, 3, 1)]
        else:
            first, second = (stride, 1) if self.config.downsample_in_bottleneck else (1, stride)
            convolutions = [(width // 4, 1, first), (width // 4, 3, second), (width, 1, 1)]
        y = x
        for index, convolution in enumerate(convolutions):
            y = _ConvNorm(*convolution, self.dtype, name=f"{name}_layer_{index}")(act(y) if index else y)
        if x.shape[-1] != width or stride != 1:
            x = _ConvNorm(width, 1, stride, self.dtype, name=f"{name}_shortcut")(x)
        return act(x + y)
