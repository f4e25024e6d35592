"""KS, an end-to-end writer: INet's encoder and decoder, with sigmoid attention over all of a photo's candidates."""

import flax.linen as nn
import numpy as np

from vst_jax.models.rnn_writer import SigmoidAttention
from vst_jax.parallel import Batch
from vst_jax.writers import Concepts
from vst_jax.writers.rnn import RnnStoryWriter


class KsWriter(RnnStoryWriter):
    def pool(self) -> nn.Module:
        return SigmoidAttention(self.dtype)

    def concept_ids(self, batch: Batch, concepts: list[Concepts]) -> np.ndarray:
        return batch["candidates"]


COMPONENT = KsWriter
