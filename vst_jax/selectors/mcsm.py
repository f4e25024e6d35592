"""MCSM, the maximal clique selection module of Chen et al. (2021): correlation maps, and their best clique."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, override

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Bool, Float
from pydantic import NonNegativeFloat

from vst_jax.components import BatchInfo, Losses, Rngs
from vst_jax.concepts.plan import clique_plan
from vst_jax.config import CliqueConfig, Recipe
from vst_jax.config.settings import RESUMABLE
from vst_jax.nn.layers import Linear, product
from vst_jax.selectors.base import LearnedSelector
from vst_jax.selectors.gat import GatConfig, GraphEncoder, GraphTables
from vst_jax.types.examples import Example
from vst_jax.types.plans import Plan
from vst_jax.types.trees import AnyArray, Params
from vst_jax.types.windows import Window, WindowBatch, stack_photos

_PRIOR_LOGITS = (-7.0, -3.5)  # About 0.1% of M_C is positive, and 3% of M_I.


@dataclasses.dataclass(kw_only=True)
class McsmConfig(GatConfig):
    """The settings of the MCSM selector."""

    kind: str = "mcsm"
    loss: Literal["squared", "log"] = "squared"
    # A node is gold in M_C if its word is in its own photo's passage, or anywhere in the story.
    pairs: Literal["passage", "story"] = "passage"
    lambda_c: NonNegativeFloat = 1.0  # λ1 of Eq. 5, the weight of M_C.
    lambda_i: NonNegativeFloat = 1.0  # λ2 of Eq. 5, the weight of M_I.
    cliques: Annotated[CliqueConfig, RESUMABLE] = dataclasses.field(default_factory=CliqueConfig)

    @override
    def rules(self, recipe: Recipe) -> dict[str, bool]:
        sizes_are_ordered = self.cliques.max_size >= self.cliques.min_size
        return super().rules(recipe) | {"cliques.max_size must be at least min_size": sizes_are_ordered}


class CorrelationMaps(NamedTuple):
    """The two maps of Eq. 3, as logits or as probabilities."""

    m_c: Float[AnyArray, "*batch nodes nodes"]
    m_i: Float[AnyArray, "*batch photos K"]


class McsmNetwork(nn.Module):
    """Gives the logits of M_C and M_I. M_C is made symmetric, since cliques need an undirected graph."""

    config: McsmConfig
    dtype: str
    remat: bool = False

    @nn.compact
    def __call__(self, windows: WindowBatch, tables: GraphTables) -> CorrelationMaps:
        """Returns the logits of both maps, by Eq. 3."""
        width = self.config.width
        photos, concepts = GraphEncoder(self.config, self.dtype, self.remat)(windows, tables)

        def times(matrix: str, x: Array) -> Array:
            return Linear(width, self.dtype, name=matrix)(x)

        nodes = concepts.reshape(len(concepts), -1, width)
        m_c = product("biw,bjw->bij", times("W_a", nodes), times("W_b", nodes), self.dtype)
        m_i = (times("W_c", photos)[:, :, None] * times("W_d", concepts)).sum(axis=-1)
        # Starting from the base rates spares the sigmoids a rush to zero, where the squared error has no gradient.
        offsets = self.param("offsets", lambda _: jnp.array(_PRIOR_LOGITS))
        return CorrelationMaps((m_c + m_c.swapaxes(1, 2)) / (2 * width) + offsets[0], m_i / width + offsets[1])


class McsmInputs(struct.PyTreeNode):
    """A batch of windows, with the targets of Eq. 4."""

    windows: WindowBatch
    gold: Bool[AnyArray, "batch photos K"]  # The target of M_I.
    paired: Bool[AnyArray, "batch photos K"]  # The target of M_C is every pair of these nodes.


def pairs_of(marks: Bool[AnyArray, "batch photos K"]) -> Bool[Array, "batch nodes nodes"]:
    """Marks each pair of two different nodes that are both marked."""
    nodes = jnp.asarray(marks).reshape(len(marks), -1)
    return nodes[:, :, None] & nodes[:, None] & ~jnp.eye(nodes.shape[1], dtype=bool)


class McsmSelector(LearnedSelector[McsmConfig, McsmInputs, GraphTables, CorrelationMaps]):
    """Picks the best maximal clique of the graph that M_C gives at a threshold."""

    config_class = McsmConfig

    @functools.cached_property
    def module(self) -> McsmNetwork:
        """The selector's Flax module."""
        return McsmNetwork(self.config, self.dtype, self.environment.recipe.remat)

    @functools.cached_property
    def constants(self) -> GraphTables:
        """The lexicon's tables, on the device."""
        return GraphTables.from_lexicon(self.lexicon)

    def paired(self, example: Example) -> Bool[np.ndarray, "photos K"]:
        """Marks the nodes whose every pair is gold in M_C."""
        if self.config.pairs == "passage":
            return example.gold
        return np.isin(example.window.candidates, self.lexicon.concepts_of(" ".join(example.tokenised)))

    @override
    def inputs(self, examples: Sequence[Example], batch: BatchInfo) -> McsmInputs:
        return McsmInputs(
            windows=WindowBatch.stack([example.window for example in examples]),
            gold=stack_photos([example.gold for example in examples]),
            paired=stack_photos([self.paired(example) for example in examples]),
        )

    @override
    def init(self, key: Array, inputs: McsmInputs) -> Params:
        return jax.jit(self.module.init)(key, inputs.windows, self.constants)["params"]

    def _mean_error(self, logits: AnyArray, target: AnyArray, is_real: AnyArray) -> Float[Array, " batch"]:
        if self.config.loss == "log":
            errors = jax.nn.softplus(jnp.where(target, -logits, logits))
        else:
            errors = (jax.nn.sigmoid(logits) - target) ** 2
        return jnp.where(is_real, errors, 0).sum(axis=(1, 2)) / jnp.maximum(is_real.sum(axis=(1, 2)), 1)

    @override
    def loss(self, params: Params, constants: GraphTables, inputs: McsmInputs, rngs: Rngs) -> Losses:
        """Returns the loss of Eq. 5, with each map averaged over its real cells."""
        logits = self.module.bind({"params": params}, rngs=rngs)(inputs.windows, constants)
        is_real = inputs.windows.candidates >= 0
        losses = self.config.lambda_c * self._mean_error(logits.m_c, pairs_of(inputs.paired), pairs_of(is_real))
        losses += self.config.lambda_i * self._mean_error(logits.m_i, inputs.gold, is_real)
        return Losses(losses, jnp.ones_like(losses))

    @override
    def predict(self, params: Params, constants: GraphTables, windows: WindowBatch) -> CorrelationMaps:
        logits = self.module.bind({"params": params})(windows, constants)
        is_real = windows.candidates >= 0
        return CorrelationMaps(
            m_c=jnp.where(pairs_of(is_real), jax.nn.sigmoid(logits.m_c), 0),
            m_i=jnp.where(is_real, jax.nn.sigmoid(logits.m_i), 0),
        )

    @override
    def plan(self, prediction: CorrelationMaps, window: Window) -> Plan:
        if (window.candidates < 0).all():
            # None of a --tags file's words for these photos is in the lexicon. One such story must not end a run.
            return Plan([[] for _ in range(len(window))])
        m_i = np.asarray(prediction.m_i[: len(window)])
        m_c = np.asarray(prediction.m_c[: m_i.size, : m_i.size])
        return clique_plan(self.lexicon.decode_rows(window.candidates), m_c, m_i, self.config.cliques)
