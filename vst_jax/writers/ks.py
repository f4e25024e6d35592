"""KS (Yang et al. 2019), as Chen et al. (2021) rebuild it: INet with sigmoid attention over all the candidates."""

import dataclasses
import functools
from typing import override

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from vst_jax.nn.layers import Linear
from vst_jax.text.lemmas import concept
from vst_jax.types.drafts import Request
from vst_jax.writers.rnn import GruWriter, GruWriterConfig, RnnEncoding, RnnNetwork, RnnPrompt


@dataclasses.dataclass(kw_only=True)
class KsConfig(GruWriterConfig):
    """The settings of the KS writer."""

    kind: str = "ks"
    # Full attention on a concept adds this to the logits of its words. Without it, nothing would tie the attention to
    # what gets written.
    logit_bias: float = 5.0


class SigmoidAttention(nn.Module):
    """Lets each photo weigh all its candidates, each apart from the others."""

    dtype: str

    @nn.compact
    def __call__(
        self,
        photos: Float[Array, "batch photos width"],
        concepts: Float[Array, "batch photos concepts width"],
        is_real: Bool[Array, "batch photos concepts"],
    ) -> tuple[Float[Array, "batch photos width"], Float[Array, "batch photos concepts"]]:
        # The scale and the shift start every weight low and far from saturation, since few candidates get used.
        """Returns each photo's weighted mean of its candidates, and the weights."""
        query = Linear(photos.shape[-1], self.dtype, name="query")(photos) * photos.shape[-1] ** -0.75
        weights = nn.sigmoid((query[:, :, None] * concepts).sum(axis=-1) - 1) * is_real
        return (weights[..., None] * concepts).sum(axis=2) / (1 + weights.sum(axis=2, keepdims=True)), weights


class KsNetwork(RnnNetwork):
    """The RNN writer's network, in which attention on a concept also makes its words likelier."""

    config: KsConfig
    concept_of_word: Int[np.ndarray, " vocabulary"]  # The concept of each of the writer's words, or -1.

    @override
    def encode(self, prompt: RnnPrompt, embeddings: Float[Array, "words embedding"]) -> RnnEncoding:
        state, context, attention = super().encode(prompt, embeddings)
        concepts = prompt.concepts.reshape(len(state), -1)
        # Padding lands, with no weight, in a last column, which is also that of the words that are no concept.
        by_concept = jnp.zeros((len(state), len(embeddings) + 1))
        by_concept = by_concept.at[jnp.arange(len(state))[:, None], concepts].add(attention.reshape(concepts.shape))
        logit_bias = self.config.logit_bias * by_concept[:, self.concept_of_word]
        return RnnEncoding(state, context._replace(logit_bias=logit_bias), attention)


class KsWriter(GruWriter[KsConfig]):
    """Writes end to end: it reads all of a photo's candidates, and no plan."""

    config_class = KsConfig

    @functools.cached_property
    def module(self) -> KsNetwork:
        """The writer's Flax module."""
        concept_of_word = np.array([self.lexicon.ids.get(concept(word) or "", -1) for word in self.words], np.int32)
        return KsNetwork(self.config, len(self.words), self.dtype, SigmoidAttention(self.dtype), concept_of_word)

    @override
    def concept_ids(self, request: Request, length: int) -> Int[np.ndarray, "photos K"]:
        return request.window.candidates
