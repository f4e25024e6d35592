"""What is known of each node of the graph before any learning. The bundled model adds this to the paper's GAT."""

import dataclasses

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int
from pydantic import PositiveFloat

from vst_jax.config.settings import Settings
from vst_jax.nn.layers import standardised
from vst_jax.types.windows import WindowBatch


@dataclasses.dataclass(kw_only=True)
class NodeFeatureConfig(Settings):
    """Which features a node has, and the scales and shifts that bring each of them near one."""

    # Give each node its cosines to the photos. A new run turns this off unless its features are SigLIP's own, since
    # only those lie among the words.
    cosines: bool = True
    cosine_scale: float = 0.5
    log_scale: float = 0.5  # The factor on the logarithms of ties and of frequencies.
    tie_floor: PositiveFloat = 0.01  # This is added to a tie before its logarithm is taken.
    tie_shift: float = 1.0
    frequency_shift: float = -2.0
    first_rank: float = 2.0  # The value for a photo's first tag. It falls evenly to `last_rank` for its last.
    last_rank: float = 0.5
    window_rank_scale: float = 2.0  # The factor on a word's mean rank over the window.


def node_features(
    config: NodeFeatureConfig,
    windows: WindowBatch,
    embeddings: Float[Array, "words width"],
    story_counts: Int[Array, " words"],
) -> Float[Array, "batch photos K node_features"]:
    """Returns each candidate's tie to the tags, its frequency, its rank as a tag and its cosine to the photo.

    Each but the frequency comes for the node's own photo and for the whole window.
    """
    candidates = jnp.asarray(windows.candidates)
    ties = jnp.asarray(windows.ties)
    is_present = jnp.asarray(windows.photo_mask)[..., None]
    story = jnp.arange(len(candidates))[:, None, None]

    def mean_over_photos(values: Array) -> Array:
        totals = jnp.zeros((len(candidates), len(embeddings)))
        totals = totals.at[story, candidates].add(jnp.where(candidates >= 0, values, 0))
        return totals[story, candidates] / is_present.sum(axis=1, keepdims=True)

    def log_of_ties(values: Array) -> Array:
        return config.log_scale * jnp.log(values + config.tie_floor) + config.tie_shift

    is_tag = candidates[..., None] == windows.tags[:, :, None]
    ranks = (is_tag * jnp.linspace(config.first_rank, config.last_rank, windows.tags.shape[-1])).sum(axis=-1)
    columns = [
        log_of_ties(ties),
        log_of_ties(mean_over_photos(ties)),
        config.log_scale * jnp.log1p(story_counts)[candidates] + config.frequency_shift,
        ranks,
        config.window_rank_scale * mean_over_photos(ranks),
    ]
    # A model of format version 1 has `cosines` on whatever its features are, and has none if their width differs.
    if config.cosines and windows.features.shape[-1] == embeddings.shape[-1]:
        cosines = jnp.einsum("bpf,wf->bpw", standardised(jnp.asarray(windows.features)), embeddings)
        cosines /= cosines.std(axis=-1, keepdims=True) + 1e-6
        cosines *= config.cosine_scale
        columns += [
            jnp.take_along_axis(cosines, candidates, axis=-1),
            cosines.mean(axis=1, where=is_present)[story, candidates],
            cosines.max(axis=1, where=is_present, initial=0)[story, candidates],
        ]
    return jnp.stack(columns, axis=-1)
