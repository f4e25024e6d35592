"""MCSM: correlation maps, and their best maximal clique."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool

from vst_jax.components.component import Losses, Randoms
from vst_jax.concepts.plan import Plan, clique_plan
from vst_jax.models.mcsm import Mcsm
from vst_jax.parallel.devices import Batch
from vst_jax.selectors import GraphSelector
from vst_jax.types.trees import PyTree


def _pairs(marks: Array) -> Array:
    """Both nodes are marked, and they are not the same node."""
    nodes = marks.reshape(len(marks), -1)
    return nodes[:, :, None] & nodes[:, None] & ~jnp.eye(nodes.shape[1], dtype=bool)


class McsmSelector(GraphSelector):
    def build(self) -> Mcsm:
        return Mcsm(self.recipe.selector, self.dtype, self.recipe.remat)

    def paired(self, batch: Batch) -> Bool[np.ndarray, "batch photos K"]:
        """The nodes whose every pair is gold in M_C."""
        if self.recipe.selector.pairs == "passage":
            return batch["gold"]
        told = (self.lexicon.concepts_of(" ".join(sentences)) for sentences in batch["sentences"])
        return np.stack([np.isin(own, words) for own, words in zip(batch["candidates"], told, strict=True)])

    def inputs(self, batch: Batch, randoms: Randoms, progress: float | None) -> Batch:
        return self.scoring_inputs(batch) | {"gold": batch["gold"], "paired": self.paired(batch)}

    def loss(self, params: PyTree, constants: PyTree, inputs: Batch, rngs: dict[str, Array]) -> Losses:
        """Eq. 5 against the targets of Eq. 4, each map averaged over its real cells."""
        config, gold, real = self.recipe.selector, inputs["gold"], inputs["candidates"] >= 0

        def error(logits: Array, target: Array, mask: Array) -> Array:
            if config.loss == "log":
                cells = jax.nn.softplus(jnp.where(target, -logits, logits))
            else:
                cells = (jax.nn.sigmoid(logits) - target) ** 2
            return jnp.where(mask, cells, 0).sum(axis=(1, 2)) / jnp.maximum(mask.sum(axis=(1, 2)), 1)

        m_c, m_i = self.module.apply({"params": params}, inputs, constants, rngs=rngs)
        losses = config.lambda_c * error(m_c, _pairs(inputs["paired"]), _pairs(real))
        losses += config.lambda_i * error(m_i, gold, real)
        return losses, jnp.ones_like(losses)

    def scores(self, params: PyTree, constants: PyTree, inputs: Batch) -> PyTree:
        m_c, m_i = self.module.apply({"params": params}, inputs, constants)
        real = inputs["candidates"] >= 0
        return jnp.where(_pairs(real), jax.nn.sigmoid(m_c), 0), jnp.where(real, jax.nn.sigmoid(m_i), 0)

    def plan(self, scores: PyTree, candidates: list[list[str]]) -> Plan:
        m_c, m_i = scores[0], scores[1][: len(candidates)]
        return clique_plan(candidates, m_c[: m_i.size, : m_i.size], m_i, self.recipe.selector.cliques)


COMPONENT = McsmSelector
