"""I2C: concepts straight from each photo's encoding, out of the whole vocabulary."""

import flax.linen as nn
import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from vst_jax.components.component import Losses, Randoms
from vst_jax.concepts.plan import Plan
from vst_jax.config import SelectorConfig
from vst_jax.nn.layers import Linear, standardised
from vst_jax.nn.sequence_encoder import SequenceEncoder
from vst_jax.parallel.devices import Batch
from vst_jax.selectors import LearnedSelector
from vst_jax.text.lemmas import concepts_in
from vst_jax.types.trees import PyTree


class ImageToConcept(nn.Module):
    config: SelectorConfig
    dtype: str

    @nn.compact
    def __call__(self, batch: Batch, tables: PyTree) -> Float[Array, "batch photos words"]:
        features = standardised(batch["features"])
        photos = SequenceEncoder(self.config.width, self.dtype, self.config.dropout)(features, batch["photo_mask"])
        return jax.nn.log_softmax(Linear(len(tables["embeddings"]), self.dtype)(photos))


class I2cSelector(LearnedSelector):
    def build(self) -> ImageToConcept:
        return ImageToConcept(self.recipe.selector, self.dtype)

    def inputs(self, batch: Batch, randoms: Randoms, progress: float | None) -> Batch:
        ids = self.lexicon.ids
        used = np.zeros((*batch["photo_mask"].shape, len(ids)), bool)
        for story, photo in np.argwhere(batch["photo_mask"]):
            used[story, photo, [ids[w] for w in concepts_in(batch["sentences"][story][photo]) if w in ids]] = True
        return self.scoring_inputs(batch) | {"used": used}

    def loss(self, params: PyTree, constants: PyTree, inputs: Batch, rngs: dict[str, Array]) -> Losses:
        log_p = self.module.apply({"params": params}, inputs, constants, rngs=rngs)
        return -(log_p * inputs["used"]).sum(axis=(1, 2)), inputs["used"].sum(axis=(1, 2))

    def scores(self, params: PyTree, constants: PyTree, inputs: Batch) -> PyTree:
        return jax.lax.top_k(self.module.apply({"params": params}, inputs, constants), self.recipe.selector.picks)[1]

    def plan(self, scores: PyTree, candidates: list[list[str]]) -> Plan:
        return Plan([self.lexicon.decode(row) for row in scores[: len(candidates)]])


COMPONENT = I2cSelector
