"""What is known of each node of the graph before any learning. The bundled model adds this to the paper's GAT."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from vst_jax.nn.layers import standardised
from vst_jax.types.windows import WindowBatch


def node_features(
    windows: WindowBatch, embeddings: Float[Array, "words width"], story_counts: Int[Array, " words"]
) -> Float[Array, "batch photos K node_features"]:
    """Returns each candidate's tie to the tags, its frequency, its rank as a tag and its cosine to the photo.

    Each but the frequency comes for the node's own photo and for the whole window. All are scaled to lie near one.
    """
    candidates = jnp.asarray(windows.candidates)
    ties = jnp.asarray(windows.ties)
    is_present = jnp.asarray(windows.photo_mask)[..., None]
    story = jnp.arange(len(candidates))[:, None, None]

    def mean_over_photos(values: Array) -> Array:
        totals = jnp.zeros((len(candidates), len(embeddings)))
        totals = totals.at[story, candidates].add(jnp.where(candidates >= 0, values, 0))
        return totals[story, candidates] / is_present.sum(axis=1, keepdims=True)

    is_tag = candidates[..., None] == windows.tags[:, :, None]
    ranks = (is_tag * jnp.linspace(2, 0.5, windows.tags.shape[-1])).sum(axis=-1)
    columns = [
        jnp.log(ties + 0.01) / 2 + 1,
        jnp.log(mean_over_photos(ties) + 0.01) / 2 + 1,
        jnp.log1p(story_counts)[candidates] / 2 - 2,
        ranks,
        2 * mean_over_photos(ranks),
    ]
    # SigLIP's features lie among the words. The shapes of stored parameters follow from this test of the width, so it
    # also lets in other features that are as wide. Their cosines are noise, and no more is concluded from them.
    if windows.features.shape[-1] == embeddings.shape[-1]:
        cosines = jnp.einsum("bpf,wf->bpw", standardised(jnp.asarray(windows.features)), embeddings)
        cosines /= cosines.std(axis=-1, keepdims=True) + 1e-6
        columns += [
            jnp.take_along_axis(cosines, candidates, axis=-1) / 2,
            cosines.mean(axis=1, where=is_present)[story, candidates] / 2,
            cosines.max(axis=1, where=is_present, initial=0)[story, candidates] / 2,
        ]
    return jnp.stack(columns, axis=-1)
