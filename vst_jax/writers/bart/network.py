"""BART with photos: projected features take the place of some of its encoder's tokens."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.backbones.bart import Bart, empty_cache
from vst_jax.decoding.loop import Search
from vst_jax.nn.cache import Cache
from vst_jax.nn.layers import KeysValues
from vst_jax.types.trees import AnyArray
from vst_jax.writers.pretrained.network import Adapter, TextInputs, marked
from vst_jax.writers.pretrained.prompt import PHOTO_SLOTS, TextPrompt


class Encoding(NamedTuple):
    """What the decoder needs of a prompt."""

    memory: list[KeysValues]  # The keys and values that each decoder layer attends to.
    mask: Bool[Array, "batch source"]
    marks: Float[Array, "batch photos width"]


class BartNetwork(nn.Module):
    """BART and its adapter, as the `Network` of a writer."""

    bart: Bart
    adapter: Adapter

    def prefill(self, prompt: TextPrompt, search: Search) -> tuple[Encoding, Cache]:
        """Runs the encoder, and gives the decoder an empty cache."""
        rows = len(prompt.tokens) * search.width
        return self._encode(prompt), empty_cache(self.bart.config, self.bart.dtype, rows, search.group)

    def step(
        self, encoding: Encoding, previous: Array, photo: Array, cache: Cache, position: Array
    ) -> tuple[Float[Array, "rows width"], Cache]:
        """Runs the decoder on one token of each row."""
        x, new_cache = self._decode(encoding, previous[:, None], photo[:, None], cache, position)
        assert new_cache is not None
        return x[:, 0], new_cache

    def __call__(self, inputs: TextInputs, base_ids: Int[Array, " outputs"]) -> Float[Array, "batch length outputs"]:
        """Returns the logits of each target token."""
        previous = base_ids[jnp.roll(inputs.target.tokens, 1, axis=1)]
        x, _ = self._decode(self._encode(inputs.prompt), previous, inputs.target.token_photo)
        return self.bart.logits(x, base_ids)

    def _encode(self, prompt: TextPrompt) -> Encoding:
        photos, marks = self.adapter(prompt)
        mask = jnp.asarray(prompt.token_mask)
        x = self.bart.embed(jnp.asarray(prompt.tokens)).at[:, PHOTO_SLOTS].set(photos)
        return Encoding(self.bart.encode(marked(x, prompt.token_photo, marks), mask), mask, marks)

    def _decode(
        self,
        encoding: Encoding,
        previous: Int[Array, "rows length"],
        photo: Int[AnyArray, "rows length"],
        cache: Cache | None = None,
        position: Array | int = 0,
    ) -> tuple[Float[Array, "rows length width"], Cache | None]:
        """Runs the decoder on whole texts or, with a cache, on one token of each row."""
        is_first = position + jnp.arange(previous.shape[1]) == 0
        x = self.bart.embed(jnp.where(is_first, self.bart.config.decoder_start_token_id, previous))
        return self.bart.decode(marked(x, photo, encoding.marks), encoding.memory, encoding.mask, cache, position)
