"""Draws where a concept came from, and which nodes it attends to."""

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes

from vst_jax.errors import UserError
from vst_jax.report.figure import PHOTO_COLOURS, PLAN, REST, Figure
from vst_jax.types.plans import Maps
from vst_jax.types.stories import Origin, Reasons


def attention(reasons: Reasons, word: str, strongest: int = 12) -> Figure:
    """Draws the nodes that a candidate draws on most in each layer of the GAT, as a mean over the heads.

    Args:
        reasons: What lies behind a window's maps.
        word: The candidate. If several photos have it, that of the photo which it suits best is taken.
        strongest: How many nodes to show for each layer.
    """
    maps = reasons.maps
    photo, place = divmod(_best_node(maps, word), maps.m_i.shape[1])
    gat_node = photo * _gat_nodes_per_photo(maps) + 1 + place
    weights_by_layer = reasons.attention[:, :, gat_node].mean(axis=1)

    layer_count = len(weights_by_layer)
    figure = Figure(4.5 * layer_count, 4)
    for layer, weights in enumerate(weights_by_layer, 1):
        axes = figure.add_subplot(1, layer_count, layer)
        _draw_weights(axes, maps, weights, strongest)
        axes.set(title=f"layer {layer}", xlabel="attention")
    figure.suptitle(f"What '{word}' of photo {photo + 1} draws on; in brackets, each node's photo", parse_math=False)
    return figure


def _best_node(maps: Maps, word: str) -> int:
    """Returns the node of a word that has the highest M_I."""
    nodes = [node for node in maps.strongest(None) if maps.node(node)[1] == word]
    if not nodes:
        raise UserError(f"{word!r} is not among this story's candidates")
    return max(nodes, key=lambda node: maps.m_i.flat[node])


def _gat_nodes_per_photo(maps: Maps) -> int:
    """Counts the GAT's nodes for a photo: unlike the maps, it has one for the photo itself, before the candidates."""
    return 1 + maps.m_i.shape[1]


def _draw_weights(axes: Axes, maps: Maps, weights: Float[np.ndarray, " nodes"], strongest: int) -> None:
    best = np.argsort(weights)[-strongest:]
    best = best[weights[best] > 0]
    labels = []
    colours = []
    for gat_node in best:
        photo, place = divmod(gat_node, _gat_nodes_per_photo(maps))
        name = "the photo" if place == 0 else maps.candidates[photo][place - 1]
        labels.append(f"{name} ({photo + 1})")
        colours.append(PHOTO_COLOURS[photo])
    axes.barh(labels, weights[best], color=colours)
    axes.spines[["top", "right"]].set_visible(False)


def origins(reasons: Reasons) -> Figure:
    """Draws, for each concept of the clique, the tag whose edge brought it in."""
    planned = {reasons.maps.node(node) for node in reasons.maps.clique}
    shown = [origin for origin in reasons.origins if (origin.photo, origin.word) in planned]
    labels = [_origin_label(origin) for origin in shown]
    strengths = [origin.strength for origin in shown]
    colours = [REST if _is_tag(origin) else PLAN for origin in shown]

    figure = Figure(7, 1 + 0.3 * len(shown))
    axes = figure.subplots()
    axes.barh(labels, strengths, color=colours)
    axes.set(xlabel="strength of the edge", title="How each planned concept came in")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _is_tag(origin: Origin) -> bool:
    return origin.seed == origin.word


def _origin_label(origin: Origin) -> str:
    source = f"{origin.word}, a tag" if _is_tag(origin) else f"{origin.seed} → {origin.word}"
    return f"photo {origin.photo + 1}: {source}"
