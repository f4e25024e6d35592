"""KS, an end-to-end writer: INet's encoder and decoder, with sigmoid attention over all of a photo's candidates."""

import functools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from vst_jax.models.rnn_writer import SigmoidAttention
from vst_jax.parallel.devices import Batch
from vst_jax.text.lemmas import concept
from vst_jax.types.trees import PyTree
from vst_jax.writers import Concepts
from vst_jax.writers.rnn import RnnStoryWriter


class KsWriter(RnnStoryWriter):
    @functools.cached_property
    def constants(self) -> PyTree:
        """Attention on a concept also makes its words likelier. Else nothing would tie it to what gets written."""
        concepts = [self.lexicon.ids.get(concept(word) or "", -1) for word in self.words]
        return super().constants | {"concept_of_word": jnp.array(concepts)}

    def pool(self) -> nn.Module:
        return SigmoidAttention(self.dtype)

    def concept_ids(self, batch: Batch, concepts: list[Concepts]) -> np.ndarray:
        return batch["candidates"]


COMPONENT = KsWriter
