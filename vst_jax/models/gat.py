"""The concept graph's encoder: a graph attention network (Veličković et al. 2018), dense and masked.

Edges join nodes of one photo or of adjacent photos, so attention runs over three photos' nodes and not the story's.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, UInt8

from vst_jax.config import SelectorConfig
from vst_jax.nn.layers import MASKED, Linear, product, standardised
from vst_jax.nn.sequence_encoder import SequenceEncoder
from vst_jax.parallel.devices import Batch
from vst_jax.types.trees import PyTree


def _beside(x: Array, axis: int) -> Array:
    """Joins the previous, the same and the next photo's entries along `axis`. The photos are axis 1."""
    padded = jnp.pad(x, [(1, 1) if index == 1 else (0, 0) for index in range(x.ndim)])
    return jnp.concatenate([padded[:, :-2], x, padded[:, 2:]], axis=axis)


def edges(
    candidates: Int[Array, "batch photos K"], linked: UInt8[Array, "words words/8"]
) -> Bool[Array, "batch photos K+1 3*(K+1)"]:
    """Who attends to whom. Node 0 of a photo is the photo itself, which is joined to its own concepts."""
    words = jnp.pad(candidates, ((0, 0), (0, 0), (1, 0)), constant_values=-1)
    concept, nodes = words >= 0, words.shape[-1]
    others = _beside(words, 2)[:, :, None]
    related = (linked[words[..., None], others >> 3] >> (others & 7)) & 1 == 1
    related &= concept[..., None] & _beside(concept, 2)[:, :, None]
    is_photo = jnp.arange(nodes) == 0
    own = (is_photo[:, None] & (concept | is_photo)[:, :, None]) | is_photo
    return related | jnp.pad(own, ((0, 0), (0, 0), (0, 0), (nodes, nodes)))


class GatLayer(nn.Module):
    heads: int
    dtype: str

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch photos nodes width"], joined: Bool[Array, "batch photos nodes 3*nodes"]
    ) -> Float[Array, "batch photos nodes width"]:
        messages = Linear(x.shape[-1], self.dtype, name="message")(x).reshape(*x.shape[:-1], self.heads, -1)
        messages = messages.swapaxes(2, 3)
        a = self.param("attention", nn.initializers.normal(messages.shape[-1] ** -0.5), (2, *messages.shape[2::2]))
        target, source = jnp.einsum("bphns,ths->tbphn", messages, a)
        scores = nn.leaky_relu(target[..., None] + _beside(source, 3)[..., None, :], 0.2)
        weights = jax.nn.softmax(jnp.where(joined[:, :, None], scores, MASKED))
        if not self.is_initializing():
            self.sow("attention", "weights", weights)
        mixed = product("bphij,bphjs->bphis", weights, _beside(messages, 3), self.dtype)
        return nn.elu(mixed.swapaxes(2, 3).reshape(x.shape))


class GraphEncoder(nn.Module):
    """Encodes a story's photos, I, and the candidate concepts under each, v."""

    config: SelectorConfig
    dtype: str
    remat: bool = False

    @nn.compact
    def __call__(
        self, batch: Batch, tables: PyTree
    ) -> tuple[Float[Array, "batch photos width"], Float[Array, "batch photos K width"]]:
        config, candidates = self.config, batch["candidates"]

        def linear(name: str, x: Array) -> Array:
            return Linear(config.width, self.dtype, name=name)(x)

        features = standardised(batch["features"])
        photos = SequenceEncoder(config.width, self.dtype, config.dropout)(features, batch["photo_mask"])
        embeddings = standardised(tables["embeddings"])
        few = candidates.size < len(embeddings)
        concepts = linear("word", embeddings[candidates]) if few else linear("word", embeddings)[candidates]
        if config.hints:
            hints = linear("hints", _hints(features, batch, tables))
            concepts += linear("mix", nn.gelu(hints + concepts * linear("gate", photos)[:, :, None]))
        x = jnp.concatenate([photos[:, :, None], concepts], axis=2)
        joined = edges(candidates, tables["linked"])
        layer = nn.remat(GatLayer) if self.remat else GatLayer
        for index in range(config.layers):
            # The residual keeps each word itself; a plain GAT blurs it into its neighbours.
            x += layer(config.heads, self.dtype, name=f"GatLayer_{index}")(nn.LayerNorm()(x), joined)
        x = nn.LayerNorm()(x)
        return x[:, :, 0], x[:, :, 1:]


def _hints(features: Array, batch: Batch, tables: PyTree) -> Float[Array, "batch photos K hints"]:
    """What is known of a node before any learning, from its photo and from the whole story, on a scale near one."""
    candidates, present = batch["candidates"], batch["photo_mask"][..., None]
    story, places = jnp.arange(len(candidates))[:, None, None], batch["tags"].shape[-1]

    def over_photos(values: Array) -> Array:
        """The mean for the node's word."""
        totals = jnp.zeros((len(candidates), len(tables["embeddings"])))
        totals = totals.at[story, candidates].add(jnp.where(candidates >= 0, values, 0))
        return totals[story, candidates] / present.sum(axis=1, keepdims=True)

    ranks = ((candidates[..., None] == batch["tags"][:, :, None]) * jnp.linspace(2, 0.5, places)).sum(axis=-1)
    hints = [
        *(jnp.log(ties + 0.01) / 2 + 1 for ties in (batch["ties"], over_photos(batch["ties"]))),
        jnp.log1p(tables["story_counts"])[candidates] / 2 - 2,
        ranks,
        2 * over_photos(ranks),
    ]
    if features.shape[-1] == tables["embeddings"].shape[-1]:  # SigLIP features lie among the words.
        cosines = jnp.einsum("bpf,wf->bpw", features, tables["embeddings"])
        cosines /= cosines.std(axis=-1, keepdims=True) + 1e-6
        pooled = cosines.mean(axis=1, where=present), cosines.max(axis=1, where=present, initial=0)
        hints += [jnp.take_along_axis(cosines, candidates, axis=-1) / 2, *(x[story, candidates] / 2 for x in pooled)]
    return jnp.stack(hints, axis=-1)
