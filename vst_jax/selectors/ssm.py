"""SSM, the sequential selection module of Chen et al. (2021): a GRU that copies one node after another (Eq. 1)."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Annotated, override

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int
from pydantic import NonNegativeInt, PositiveInt

from vst_jax.components import BatchInfo, Losses, Rngs, token_losses
from vst_jax.config import WINDOW
from vst_jax.config.settings import RESUMABLE
from vst_jax.decoding.loop import decode
from vst_jax.decoding.processors import Logits, NoRepeatNgram, mask
from vst_jax.decoding.rules import History, Rules, Vocabulary
from vst_jax.decoding.sampling import Greedy
from vst_jax.nn.gru import Gru
from vst_jax.nn.layers import MASKED, Linear
from vst_jax.parallel.padding import padded
from vst_jax.selectors.base import LearnedSelector
from vst_jax.selectors.gat import GatConfig, GraphEncoder, GraphTables
from vst_jax.types.examples import Example
from vst_jax.types.plans import Plan
from vst_jax.types.trees import AnyArray, Params
from vst_jax.types.windows import Window, WindowBatch


@dataclasses.dataclass(kw_only=True)
class SsmConfig(GatConfig):
    """The settings of the SSM selector."""

    kind: str = "ssm"
    max_steps: PositiveInt = 32  # The longest plan. A story with more gold concepts teaches this many, and no <end>.
    # The plan may not end before it has this many concepts for each photo, on average. The paper sets no such bound.
    picks: Annotated[NonNegativeInt, RESUMABLE] = 0


class Choices(struct.PyTreeNode):
    """What the GRU chooses among: a window's nodes, then <end>, and then <start>, which is never chosen."""

    vectors: Float[Array, "batch choices width"]
    keys: Float[Array, "batch choices width"]
    allowed: Bool[Array, "batch choices"]


class SsmInputs(struct.PyTreeNode):
    """A batch of windows, with the gold nodes in the order in which they are to be picked."""

    windows: WindowBatch
    order: Int[AnyArray, "batch steps"]  # It ends with <end>, and is padded with -1.


class SsmNetwork(nn.Module):
    """Gives the logits of the next node, from the graph's encoding and the nodes that were picked before."""

    config: SsmConfig
    dtype: str
    remat: bool = False

    def setup(self) -> None:
        """Creates the graph encoder, the GRU, and the vectors of <end> and <start>."""
        width = self.config.width
        self.encoder = GraphEncoder(self.config, self.dtype, self.remat)
        self.gru = Gru(width, self.dtype)
        self.first = Linear(width, self.dtype)
        self.W_h = Linear(width, self.dtype)
        self.W_c = Linear(width, self.dtype)
        self.markers = self.param("markers", nn.initializers.uniform(2.0), (2, width))

    def encode(self, windows: WindowBatch, tables: GraphTables) -> tuple[Float[Array, "batch width"], Choices]:
        """Returns the GRU's first state, and what it chooses among."""
        photos, concepts = self.encoder(windows, tables)
        rows = len(photos)
        markers = jnp.broadcast_to(jax.lax.stop_gradient(self.markers) - 1, (rows, *self.markers.shape))
        vectors = jnp.concatenate([concepts.reshape(rows, -1, self.config.width), markers], axis=1)
        is_real = windows.candidates.reshape(rows, -1) >= 0
        allowed = jnp.concatenate([is_real, jnp.tile(jnp.array([True, False]), (rows, 1))], axis=1)
        is_present = windows.photo_mask[..., None]
        state = jnp.tanh(self.first((photos * is_present).sum(axis=1) / is_present.sum(axis=1)))
        return state, Choices(vectors, self.W_c(vectors), allowed)

    def follow(
        self, state: Float[Array, "batch width"], choices: Choices, previous: Int[Array, "batch steps"]
    ) -> tuple[Float[Array, "batch steps choices"], Float[Array, "batch width"]]:
        """Returns the logits of p_S after each previous choice, and the GRU's last state."""
        states = self.gru(state, jnp.take_along_axis(choices.vectors, previous[..., None], axis=1))
        logits = jnp.einsum("bsw,bcw->bsc", self.W_h(states), choices.keys) * self.config.width**-0.5
        return jnp.where(choices.allowed[:, None], logits, MASKED), states[:, -1]

    def __call__(self, inputs: SsmInputs, tables: GraphTables) -> Float[Array, "batch steps choices"]:
        """Returns the logits at each step of the gold order. A node that was picked cannot come again."""
        state, choices = self.encode(inputs.windows, tables)
        start = choices.allowed.shape[1] - 1
        previous = jnp.pad(inputs.order[:, :-1], ((0, 0), (1, 0)), constant_values=start)
        is_picked = (previous[..., None] == jnp.arange(start + 1)).cumsum(axis=1) > 0
        logits, _ = self.follow(state, choices, previous)
        return jnp.where(is_picked, MASKED, logits)


class _LeastPicks(struct.PyTreeNode):
    """A logit processor that rules out <end> until each plan has enough nodes."""

    counts: Int[Array, " batch"]

    def __call__(self, logits: Logits, history: History) -> Logits:
        is_end = jnp.arange(logits.shape[-1]) == history.vocabulary.end
        return mask(logits, is_end, history.passage_words < self.counts[:, None])


class SsmSelector(LearnedSelector[SsmConfig, SsmInputs, GraphTables, AnyArray]):
    """Picks the likeliest node again and again, until that is <end>."""

    config_class = SsmConfig

    @functools.cached_property
    def module(self) -> SsmNetwork:
        """The selector's Flax module."""
        return SsmNetwork(self.config, self.dtype, self.environment.recipe.remat)

    @functools.cached_property
    def constants(self) -> GraphTables:
        """The lexicon's tables, on the device."""
        return GraphTables.from_lexicon(self.lexicon)

    @override
    def inputs(self, examples: Sequence[Example], batch: BatchInfo) -> SsmInputs:
        """Orders the gold nodes photo by photo, and at random within each photo."""
        orders = []
        for example, rng in zip(examples, batch.rngs, strict=True):
            per_photo = example.gold.shape[1]
            nodes = np.flatnonzero(example.gold)
            order = np.argsort(nodes // per_photo + rng.random(len(nodes)))
            orders.append([*nodes[order], WINDOW * per_photo])
        windows = WindowBatch.stack([example.window for example in examples])
        return SsmInputs(windows, padded(orders, self.config.max_steps))

    @override
    def init(self, key: Array, inputs: SsmInputs) -> Params:
        return jax.jit(self.module.init)(key, inputs, self.constants)["params"]

    @override
    def loss(self, params: Params, constants: GraphTables, inputs: SsmInputs, rngs: Rngs) -> Losses:
        """Returns the loss of Eq. 2."""
        return token_losses(self.module.bind({"params": params}, rngs=rngs)(inputs, constants), inputs.order)

    @override
    def predict(self, params: Params, constants: GraphTables, windows: WindowBatch) -> Int[Array, "batch steps"]:
        """Returns the picked nodes in their order, padded with -1."""
        state, choices = self.module.bind({"params": params}).encode(windows, constants)
        rows, size = choices.allowed.shape
        end = size - 2
        start = size - 1

        def step(state: Array, last: Array, _position: Array, _passage: Array) -> tuple[Array, Array]:
            logits, state = self.module.bind({"params": params}).follow(state, choices, last[:, None])
            return logits[:, 0], state

        least = jnp.minimum(self.config.picks * windows.photo_mask.sum(axis=1), choices.allowed[:, :end].sum(axis=1))
        rules = Rules(Vocabulary.plain(size, end), jnp.ones(rows, int), [NoRepeatNgram(1), _LeastPicks(least)])
        unused_keys = jax.random.split(jax.random.key(0), rows)
        nodes = decode(step, state, start, self.config.max_steps, rules, Greedy(), unused_keys)[:, 0]
        return jnp.where(nodes == end, -1, nodes)

    @override
    def plan(self, prediction: Int[AnyArray, " steps"], window: Window) -> Plan:
        photos, places = np.divmod(prediction, window.candidates.shape[1])
        rows = [candidates[places[photos == photo]] for photo, candidates in enumerate(window.candidates)]
        return Plan(self.lexicon.decode_rows(rows))
