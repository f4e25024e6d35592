"""A Llama with photos, which reads the prompt and then goes on with the story."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.backbones.llama import Llama
from vst_jax.decoding.loop import Search
from vst_jax.nn.cache import Cache
from vst_jax.types.trees import AnyArray
from vst_jax.writers.pretrained.network import Adapter, TextInputs, marked
from vst_jax.writers.pretrained.prompt import PHOTO_SLOTS, TextPrompt

Marks = Float[Array, "batch photos width"]


class LlamaNetwork(nn.Module):
    """A Llama and its adapter, as the `Network` of a writer."""

    llama: Llama
    adapter: Adapter

    def prefill(self, prompt: TextPrompt, search: Search) -> tuple[Marks, Cache]:
        """Reads each prompt once, and gives each group of its rows the keys and values."""
        x, mask, marks = self._embed_prompt(prompt)
        _, cache = self.llama.prefill(x, search.group, mask)
        groups = search.width // search.group
        return marks, jax.tree.map(lambda array: array.repeat(groups, axis=0), cache)

    def step(
        self, marks: Marks, previous: Array, photo: Array, cache: Cache, position: Array
    ) -> tuple[Float[Array, "rows width"], Cache]:
        """Reads one more token of each row."""
        x = self._embed_story(previous[:, None], photo[:, None], marks, position)
        x, cache = self.llama.extend(x[:, 0], cache, position)
        return self.llama.norm(x), cache

    def __call__(self, inputs: TextInputs, base_ids: Int[Array, " outputs"]) -> Float[Array, "batch length outputs"]:
        """Returns the logits of each target token."""
        prompt, mask, marks = self._embed_prompt(inputs.prompt)
        previous = base_ids[jnp.roll(inputs.target.tokens, 1, axis=1)]
        story = self._embed_story(previous, inputs.target.token_photo, marks, 0)
        mask = jnp.pad(mask, ((0, 0), (0, story.shape[1])), constant_values=True)
        x, _ = self.llama.prefill(jnp.concatenate([prompt, story], axis=1), mask=mask)
        return self.llama.logits(x[:, prompt.shape[1] :], base_ids)

    def _embed_prompt(
        self, prompt: TextPrompt
    ) -> tuple[Float[Array, "batch source width"], Bool[Array, "batch source"], Marks]:
        """Returns a prompt's embeddings, its mask and its photos' marks.

        All that is masked moves to the front. Rotary embeddings see distances alone, so a story then depends neither
        on how far its prompt was padded, nor on the other prompts of its batch.
        """
        photos, marks = self.adapter(prompt)
        x = self.llama.embed(jnp.asarray(prompt.tokens)).at[:, PHOTO_SLOTS].set(photos)
        x = marked(x, prompt.token_photo, marks)
        mask = jnp.asarray(prompt.token_mask)
        order = jnp.argsort(mask, axis=1, stable=True)
        return jnp.take_along_axis(x, order[..., None], axis=1), jnp.sort(mask, axis=1), marks

    def _embed_story(
        self,
        previous: Int[Array, "rows length"],
        photo: Int[AnyArray, "rows length"],
        marks: Marks,
        position: Array | int,
    ) -> Float[Array, "rows length width"]:
        is_first = position + jnp.arange(previous.shape[1]) == 0
        return marked(self.llama.embed(jnp.where(is_first, self.llama.config.bos_token_id, previous)), photo, marks)
