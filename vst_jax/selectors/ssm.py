"""SSM: the concepts one after another, until <end>."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from vst_jax.components.component import Losses, Randoms, token_losses
from vst_jax.concepts.plan import Plan
from vst_jax.decoding.loop import decode
from vst_jax.decoding.processors import NoRepeatNgram, PassageEnd
from vst_jax.decoding.rules import Rules, Vocabulary
from vst_jax.decoding.sampling import Greedy
from vst_jax.models.ssm import Ssm
from vst_jax.parallel.devices import Batch
from vst_jax.parallel.padding import padded
from vst_jax.selectors import GraphSelector
from vst_jax.types.trees import PyTree

_STEPS = 32  # The longest plan. A training story with more gold concepts teaches these many, and no <end>.


class SsmSelector(GraphSelector):
    def build(self) -> Ssm:
        return Ssm(self.recipe.selector, self.dtype, self.recipe.remat)

    def inputs(self, batch: Batch, randoms: Randoms, progress: float | None) -> Batch:
        """The gold nodes photo by photo, in a random order within each photo."""
        orders = []
        for gold, random in zip(batch["gold"], randoms, strict=True):
            nodes = np.flatnonzero(gold)
            orders.append([*nodes[np.argsort(nodes // gold.shape[1] + random.random(len(nodes)))], gold.size])
        return self.scoring_inputs(batch) | {"order": padded(orders, _STEPS)}

    def loss(self, params: PyTree, constants: PyTree, inputs: Batch, rngs: dict[str, Array]) -> Losses:
        """Eq. 2."""
        return token_losses(self.module.apply({"params": params}, inputs, constants, rngs=rngs), inputs["order"])

    def scores(self, params: PyTree, constants: PyTree, inputs: Batch) -> PyTree:
        """The picked nodes, as a photo and a place each."""
        model = self.module.bind({"params": params})
        state, choices = model.encode(inputs, constants)
        rows, size = choices.allowed.shape
        end, start = size - 2, size - 1

        def step(state: Array, last: Array, _position: Array, _closed: Array) -> tuple[Array, Array]:
            logits, state = self.module.apply({"params": params}, state, choices, last[:, None], method="follow")
            return logits[:, 0], state

        least = self.recipe.selector.picks * inputs["photo_mask"].sum(axis=1)
        least = jnp.minimum(least, choices.allowed[:, :end].sum(axis=1))
        rules = Rules(Vocabulary.plain(size, end), jnp.ones(rows, int), [NoRepeatNgram(1), PassageEnd(least)])
        nodes = decode(step, state, start, _STEPS, rules, Greedy(), jax.random.split(jax.random.key(0), rows))[:, 0]
        return jnp.divmod(jnp.where(nodes == end, -1, nodes), inputs["candidates"].shape[-1])

    def plan(self, scores: PyTree, candidates: list[list[str]]) -> Plan:
        photos, places = scores
        return Plan([[words[place] for place in places[photos == photo]] for photo, words in enumerate(candidates)])


COMPONENT = SsmSelector
