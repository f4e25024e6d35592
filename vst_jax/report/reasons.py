"""Where a concept came from, and what it listens to."""

import numpy as np

from vst_jax.errors import UserError
from vst_jax.report.figure import PHOTO_COLOURS, PLAN, REST, Figure
from vst_jax.types.stories import Reasons


def attention(reasons: Reasons, word: str, strongest: int = 12) -> Figure:
    """The nodes that a candidate draws on most in each layer of the GAT, as a mean over the heads."""
    maps, size = reasons.maps, reasons.maps.m_i.shape[1] + 1
    own = [node for node in maps.strongest(None) if maps.node(node)[1] == word]
    if not own:
        raise UserError(f"{word!r} is not among this story's candidates")
    photo, place = divmod(max(own, key=lambda node: maps.m_i.flat[node]), size - 1)
    figure = Figure(4.5 * len(reasons.attention), 4)
    for layer, weights in enumerate(reasons.attention[:, :, photo * size + place + 1].mean(axis=1)):
        axes, best = figure.add_subplot(1, len(reasons.attention), layer + 1), np.argsort(weights)[-strongest:]
        photos, places = np.divmod(best := best[weights[best] > 0], size)
        names = [
            f"{maps.candidates[at][k - 1] if k else 'the photo'} ({at + 1})"
            for at, k in zip(photos, places, strict=True)
        ]
        axes.barh(names, weights[best], color=[PHOTO_COLOURS[at] for at in photos])
        axes.set(title=f"layer {layer + 1}", xlabel="attention")
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"What '{word}' of photo {photo + 1} draws on; in brackets, each node's photo", parse_math=False)
    return figure


def origins(reasons: Reasons) -> Figure:
    """For each concept of the clique, the seed whose edge brought it in."""
    planned = set(map(reasons.maps.node, reasons.maps.clique))
    rows = [origin for origin in reasons.origins if (origin.photo, origin.word) in planned]
    figure = Figure(7, 1 + 0.3 * len(rows))
    axes = figure.subplots()
    names = [
        f"photo {row.photo + 1}: " + (f"{row.word}, a tag" if row.seed == row.word else f"{row.seed} → {row.word}")
        for row in rows
    ]
    axes.barh(names, [row.strength for row in rows], color=[REST if row.seed == row.word else PLAN for row in rows])
    axes.set(xlabel="strength of the edge", title="How each planned concept came in")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    return figure
