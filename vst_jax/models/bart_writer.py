"""BART as a story writer: projected photos take the place of some of its input tokens."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from vst_jax.config import WINDOW, WriterConfig
from vst_jax.models.bart import Bart, KeysValues
from vst_jax.models.layers import Linear, noisy_features
from vst_jax.parallel import Batch

PHOTOS_AT = 1  # The photos follow <s>.


class Adapter(nn.Module):
    """What is new beside BART. The first stage of training moves this alone."""

    width: int
    config: WriterConfig
    dtype: str

    def setup(self) -> None:
        small = nn.initializers.variance_scaling(0.04**2, "fan_in", "normal")  # The size of BART's embeddings.
        self.projection = Linear(self.width, self.dtype, small)
        if self.config.photo_marks:
            self.marks = self.param("marks", nn.initializers.normal(0.01), (WINDOW, self.width))

    def __call__(self, features: Float[Array, "batch photos features"]) -> Float[Array, "batch photos width"]:
        return self.projection(noisy_features(self, features, self.config.feature_noise))

    def mark(self, x: Float[Array, "*batch width"], photo: Int[Array, "*batch"]) -> Float[Array, "*batch width"]:
        """Tells each token which photo it is about. A number that is no photo's adds nothing."""
        return x + nn.one_hot(photo, WINDOW) @ self.marks if self.config.photo_marks else x


class BartWriter(nn.Module):
    bart: Bart
    adapter: Adapter

    def encode(self, batch: Batch) -> list[KeysValues]:
        photos = self.adapter(batch["features"])
        x = self.bart.embed(batch["source"]).at[:, PHOTOS_AT : PHOTOS_AT + photos.shape[1]].set(photos)
        return self.bart.encode(self.adapter.mark(x, batch["source_photo"]), batch["source_mask"])

    def decode(
        self,
        tokens: Int[Array, "rows length"],
        photo: Int[Array, "rows length"],
        memory: list[KeysValues],
        source_mask: Array,
        cache: list[KeysValues] | None = None,
        position: Array | int = 0,
    ) -> tuple[Float[Array, "rows length vocabulary"], list[KeysValues]]:
        """`photo` is the passage that the next token belongs to."""
        return self.bart.decode(self.adapter.mark(self.bart.embed(tokens), photo), memory, source_mask, cache, position)

    def __call__(self, batch: Batch) -> Float[Array, "batch length vocabulary"]:
        start = self.bart.shape.decoder_start_token_id
        previous = jnp.pad(batch["target"][:, :-1], ((0, 0), (1, 0)), constant_values=start)
        return self.decode(previous, batch["target_photo"], self.encode(batch), batch["source_mask"])[0]
