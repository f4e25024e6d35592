"""Implements SmolVLM (Marafioti et al. 2025): a SigLIP tower whose patches become tokens that a Llama reads."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from vst_jax.backbones.llama import Llama, LlamaConfig
from vst_jax.backbones.siglip import TowerConfig, VisionTower
from vst_jax.nn.layers import Linear


class SmolVlm(nn.Module):
    """A SmolVLM that sees each photo whole, as one square. Its own processor would add enlarged tiles of it."""

    vision_config: TowerConfig
    text_config: LlamaConfig
    scale_factor: int  # A square of this many patches a side becomes one token.
    dtype: str = "float32"

    def setup(self) -> None:
        """Creates the tower, the Llama, and the projection between them."""
        self.vision = VisionTower(self.vision_config, self.dtype, has_head=False)
        self.connector = Linear(self.text_config.hidden_size, self.dtype, use_bias=False)
        self.text = Llama(self.text_config, self.dtype)

    def see(self, pixels: Float[Array, "batch height width 3"]) -> Float[Array, "batch tokens features"]:
        """Returns the embeddings that stand for each photo in a prompt."""
        scale = self.scale_factor
        side = self.vision_config.image_size // self.vision_config.patch_size // scale
        squares = self.vision(pixels).reshape(len(pixels), side, scale, side, scale, -1).swapaxes(2, 3)
        return self.connector(squares.reshape(len(pixels), side * side, -1))

    def prompt(
        self, before: Int[Array, " before"], photos: Float[Array, "batch tokens features"], after: Int[Array, " after"]
    ) -> Float[Array, "batch length features"]:
        """Returns the embeddings of a prompt for each photo, which has the same tokens before and after each."""
        first, last = (jnp.tile(self.text.embed(tokens), (len(photos), 1, 1)) for tokens in (before, after))
        return jnp.concatenate([first, photos, last], axis=1)

    def __call__(
        self, before: Int[Array, " before"], pixels: Float[Array, "batch height width 3"], after: Int[Array, " after"]
    ) -> Float[Array, "batch length vocabulary"]:
        """Returns the logits of the token that follows each place of each photo's prompt."""
        x, _ = self.text.prefill(self.prompt(before, self.see(pixels), after))
        return self.text.logits(x)
