"""Implements a ResNet of any depth (He et al. 2016), as a frozen feature extractor."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from vst_jax.nn.layers import ACTIVATIONS

_NORM_EPSILON = 1e-5


@dataclasses.dataclass(frozen=True)
class ResNetConfig:
    """The sizes of a ResNet, with the names and defaults of the checkpoints' `config.json`."""

    depths: tuple[int, ...] = (3, 4, 6, 3)
    hidden_sizes: tuple[int, ...] = (256, 512, 1024, 2048)
    embedding_size: int = 64
    layer_type: str = "bottleneck"
    hidden_act: str = "relu"
    downsample_in_first_stage: bool = False
    downsample_in_bottleneck: bool = False


class _ConvNorm(nn.Module):
    """A convolution that is followed by batch norm with its stored statistics."""

    features: int
    size: int
    stride: int
    dtype: str

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        filters = self.param("filters", nn.initializers.he_normal(), shape)
        x = jax.lax.conv_general_dilated(
            x.astype(self.dtype),
            filters.astype(self.dtype),
            window_strides=(self.stride, self.stride),
            padding=[(self.size // 2, self.size // 2)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            preferred_element_type=jnp.float32,
        )
        scale = self.param("scale", nn.initializers.ones, (self.features,))
        variance = self.param("running_var", nn.initializers.ones, (self.features,))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        mean = self.param("running_mean", nn.initializers.zeros, (self.features,))
        return (x - mean) * (scale * jax.lax.rsqrt(variance + _NORM_EPSILON)) + bias


class ResNet(nn.Module):
    """A ResNet that has no classifier, and so turns a photo into a feature vector."""

    config: ResNetConfig
    dtype: str = "float32"

    @nn.compact
    def __call__(self, pixels: Float[Array, "batch height width 3"]) -> Float[Array, "batch features"]:
        """Returns the mean of each photo's last feature map."""
        config = self.config
        stem = _ConvNorm(config.embedding_size, size=7, stride=2, dtype=self.dtype, name="stem")
        x = ACTIVATIONS[config.hidden_act](stem(pixels))
        x = nn.max_pool(x, window_shape=(3, 3), strides=(2, 2), padding=[(1, 1), (1, 1)])
        for stage, (depth, width) in enumerate(zip(config.depths, config.hidden_sizes, strict=True)):
            downsamples = stage > 0 or config.downsample_in_first_stage
            for index in range(depth):
                stride = 2 if downsamples and index == 0 else 1
                x = self._block(f"stages_{stage}_layers_{index}", x, width, stride)
        return x.mean(axis=(1, 2))

    def _block(self, name: str, x: Array, width: int, stride: int) -> Array:
        """Applies one residual block."""
        activation = ACTIVATIONS[self.config.hidden_act]
        residual = x
        for index, convolution in enumerate(self._convolutions(width, stride)):
            if index > 0:
                residual = activation(residual)
            residual = _ConvNorm(*convolution, self.dtype, name=f"{name}_layer_{index}")(residual)
        if x.shape[-1] != width or stride != 1:
            x = _ConvNorm(width, size=1, stride=stride, dtype=self.dtype, name=f"{name}_shortcut")(x)
        return activation(x + residual)

    def _convolutions(self, width: int, stride: int) -> list[tuple[int, int, int]]:
        """Returns the features, size and stride of each convolution of a block."""
        if self.config.layer_type == "basic":
            return [(width, 3, stride), (width, 3, 1)]
        narrow = width // 4
        if self.config.downsample_in_bottleneck:
            return [(narrow, 1, stride), (narrow, 3, 1), (width, 1, 1)]
        return [(narrow, 1, 1), (narrow, 3, stride), (width, 1, 1)]
