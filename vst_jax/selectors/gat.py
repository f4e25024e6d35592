"""The concept graph's encoder: a graph attention network (Veličković et al. 2018), dense and masked.

Edges join nodes of one photo or of adjacent photos, so attention runs over three photos' nodes and not the story's.
"""

import dataclasses
from typing import Self, override

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int, UInt8
from pydantic import NonNegativeInt, PositiveInt

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import Recipe
from vst_jax.nn.layers import MASKED, Linear, product, standardised
from vst_jax.nn.sequence_encoder import SequenceEncoder
from vst_jax.selectors.base import PhotoEncoderConfig
from vst_jax.selectors.node_features import NodeFeatureConfig, node_features
from vst_jax.types.windows import WindowBatch

_NEGATIVE_SLOPE = 0.2  # The slope of the leaky ReLU, as the GAT is defined.


@dataclasses.dataclass(kw_only=True)
class GatConfig(PhotoEncoderConfig):
    """The settings of the graph encoder, which SSM and MCSM share."""

    heads: PositiveInt = 4
    layers: NonNegativeInt = 2
    node_features: bool = False  # Go beyond the paper, and give each node what `node_features.py` knows of it.
    nodes: NodeFeatureConfig = dataclasses.field(default_factory=NodeFeatureConfig)

    @override
    def rules(self, recipe: Recipe) -> dict[str, bool]:
        return {"width must be a multiple of its heads": self.width % self.heads == 0}


class GraphTables(struct.PyTreeNode):
    """What the graph encoder needs of the lexicon."""

    embeddings: Float[Array, "words width"]
    story_counts: Int[Array, " words"]
    linked: UInt8[Array, "words bytes"]  # The bits of `ConceptGraph.adjacency`.

    @classmethod
    def from_lexicon(cls, lexicon: Lexicon) -> Self:
        """Copies the tables to the device."""
        linked = jnp.asarray(lexicon.graph.adjacency())
        return cls(jnp.asarray(lexicon.embeddings), jnp.asarray(lexicon.story_counts), linked)


def _with_neighbours(x: Array, axis: int) -> Array:
    """Joins the previous, the same and the next photo's entries along `axis`. The photos are axis 1."""
    padded = jnp.pad(x, [(1, 1) if index == 1 else (0, 0) for index in range(x.ndim)])
    return jnp.concatenate([padded[:, :-2], x, padded[:, 2:]], axis=axis)


def edges(
    candidates: Int[Array, "batch photos K"], linked: UInt8[Array, "words bytes"]
) -> Bool[Array, "batch photos K+1 3*(K+1)"]:
    """Marks the nodes that each node attends to. Node 0 of a photo is the photo, which is joined to its concepts."""
    words = jnp.pad(candidates, ((0, 0), (0, 0), (1, 0)), constant_values=-1)
    nodes = words.shape[-1]
    is_concept = words >= 0
    others = _with_neighbours(words, 2)[:, :, None]
    between_concepts = (linked[words[..., None], others >> 3] >> (others & 7)) & 1 == 1
    between_concepts &= is_concept[..., None] & _with_neighbours(is_concept, 2)[:, :, None]
    is_photo = jnp.arange(nodes) == 0
    with_photo = (is_photo[:, None] & (is_concept | is_photo)[:, :, None]) | is_photo
    return between_concepts | jnp.pad(with_photo, ((0, 0), (0, 0), (0, 0), (nodes, nodes)))


class GatLayer(nn.Module):
    """One layer of multi-head attention along the edges. It notes its weights in the `attention` collection."""

    heads: int
    dtype: str

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch photos nodes width"], is_edge: Bool[Array, "batch photos nodes 3*nodes"]
    ) -> Float[Array, "batch photos nodes width"]:
        """Returns each node's mixture of its neighbours' messages."""
        messages = Linear(x.shape[-1], self.dtype, name="message")(x)
        messages = messages.reshape(*x.shape[:-1], self.heads, -1).swapaxes(2, 3)
        head_size = messages.shape[-1]
        a = self.param("attention", nn.initializers.normal(head_size**-0.5), (2, self.heads, head_size))
        target, source = jnp.einsum("bphns,ths->tbphn", messages, a)
        scores = nn.leaky_relu(target[..., None] + _with_neighbours(source, 3)[..., None, :], _NEGATIVE_SLOPE)
        weights = jax.nn.softmax(jnp.where(is_edge[:, :, None], scores, MASKED))
        if not self.is_initializing():
            self.sow("attention", "weights", weights)
        mixed = product("bphij,bphjs->bphis", weights, _with_neighbours(messages, 3), self.dtype)
        return nn.elu(mixed.swapaxes(2, 3).reshape(x.shape))


class GraphEncoder(nn.Module):
    """Encodes a window's photos, which are the paper's I, and the candidate concepts under each, which are its v."""

    config: GatConfig
    dtype: str
    remat: bool = False

    def _linear(self, name: str, x: Array) -> Array:
        return Linear(self.config.width, self.dtype, name=name)(x)

    @nn.compact
    def __call__(
        self, windows: WindowBatch, tables: GraphTables
    ) -> tuple[Float[Array, "batch photos width"], Float[Array, "batch photos K width"]]:
        """Returns the encodings of the photos and of their candidates."""
        config = self.config
        candidates = jnp.asarray(windows.candidates)
        encoder = SequenceEncoder(config.width, self.dtype, config.dropout)
        photos = encoder(standardised(jnp.asarray(windows.features)), jnp.asarray(windows.photo_mask))

        # Of the candidates and the whole vocabulary, whichever is smaller is projected.
        embeddings = standardised(tables.embeddings)
        if candidates.size < len(embeddings):
            concepts = self._linear("word", embeddings[candidates])
        else:
            concepts = self._linear("word", embeddings)[candidates]
        if config.node_features:
            # Stored models know this layer as "hints".
            known = self._linear("hints", node_features(config.nodes, windows, tables.embeddings, tables.story_counts))
            concepts += self._linear("mix", nn.gelu(known + concepts * self._linear("gate", photos)[:, :, None]))

        x = jnp.concatenate([photos[:, :, None], concepts], axis=2)
        is_edge = edges(candidates, tables.linked)
        layer = nn.remat(GatLayer) if self.remat else GatLayer
        for index in range(config.layers):
            # The residual keeps each word itself; a plain GAT blurs it into its neighbours.
            x += layer(config.heads, self.dtype, name=f"GatLayer_{index}")(nn.LayerNorm()(x), is_edge)
        x = nn.LayerNorm()(x)
        return x[:, :, 0], x[:, :, 1:]
