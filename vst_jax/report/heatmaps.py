"""Draws the correlation maps: M_C between concepts, and M_I between photos and their concepts."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
from jaxtyping import Bool, Float, Int
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from vst_jax.photos.reading import open_photo
from vst_jax.report.figure import PLAN, REST, Figure
from vst_jax.types.plans import Maps, check_maps
from vst_jax.types.stories import StoryRecord

_MAPS_PER_ROW = 3
_PHOTOS_PER_ROW = 5
_PHOTO_PIXELS = 200
_LABEL_POINTS_PER_INCH = 430 / 8  # The words along a map's side may fill this much of the figure's height.


def correlation_map(maps: Maps, strongest: int | None = 8) -> Figure:
    """Draws M_C for each photo's `strongest` candidates, or for all if that is None. The chosen clique is outlined."""
    check_maps(maps)
    nodes = maps.strongest(strongest)
    side = max(7.0, 0.075 * len(nodes))
    figure = Figure(side + 1.2, side)
    axes = figure.subplots()
    image = _draw_m_c(axes, maps, nodes, darkest=maps.m_c.max())
    figure.colorbar(image, shrink=0.6, label="M_C")
    title = f"How likely two concepts are to be in one story. Outlined: the clique, at τ = {maps.tau:.3g}"
    axes.set_title(title, fontsize=10)
    return figure


def compare_maps(each: Mapping[str, Maps], strongest: int | None = 5) -> Figure:
    """Draws maps of the same candidates side by side, such as the predicted and the gold, or those of checkpoints.

    Args:
        each: The maps, by their titles.
        strongest: How many of each photo's candidates to show, or None for all. The last maps pick them, and the
            clique of the first is added.
    """
    all_maps = list(each.values())
    for maps in all_maps:
        check_maps(maps)
    *_, last = all_maps
    if any(maps.candidates != last.candidates for maps in all_maps):
        raise ValueError("the maps to compare must have the same candidates")
    shown = {*last.strongest(strongest), *all_maps[0].clique}
    nodes_per_photo = last.m_i.shape[1]
    nodes = np.array(sorted(shown, key=lambda node: (node // nodes_per_photo, -last.m_i.flat[node])))

    columns = min(len(each), _MAPS_PER_ROW)
    rows = math.ceil(len(each) / columns)
    figure = Figure(5.8 * columns, 5.4 * rows)
    for number, (title, maps) in enumerate(each.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        image = _draw_m_c(axes, maps, nodes, darkest=maps.m_c[np.ix_(nodes, nodes)].max())
        figure.colorbar(image, shrink=0.5)
        axes.set_title(title, parse_math=False)
    return figure


def _draw_m_c(axes: Axes, maps: Maps, nodes: Int[np.ndarray, " nodes"], darkest: float) -> AxesImage:
    """Draws M_C between some nodes, which come photo by photo. `darkest` is the value at the top of the scale."""
    scale = PowerNorm(gamma=0.5, vmin=0, vmax=darkest or 1)
    image = axes.imshow(maps.m_c[np.ix_(nodes, nodes)], cmap="Blues", norm=scale, interpolation="nearest")
    words = [word for _, word in map(maps.node, nodes)]
    in_clique = np.isin(nodes, maps.clique)
    _label_words(axes, words, in_clique)
    _mark_photos(axes, nodes // maps.m_i.shape[1])
    _outline_clique(axes, in_clique)
    return image


def _label_words(axes: Axes, words: list[str], in_clique: Bool[np.ndarray, " nodes"]) -> None:
    figure = cast(Figure, axes.figure)
    font_size = min(9, _LABEL_POINTS_PER_INCH * figure.get_figheight() / len(words))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(range(len(words)), words, fontsize=font_size, parse_math=False)
        for label in itertools.compress(axis.get_ticklabels(), in_clique):
            label.set(color=PLAN, fontweight="bold")
    axes.tick_params(length=0)
    axes.tick_params("x", labelrotation=90)


def _mark_photos(axes: Axes, photo_of_node: Int[np.ndarray, " nodes"]) -> None:
    """Draws lines between the photos' blocks, and names each block above the map."""
    for border in np.flatnonzero(np.diff(photo_of_node)) + 0.5:
        axes.axhline(border, color="0.3", linewidth=0.8)
        axes.axvline(border, color="0.3", linewidth=0.8)
    photos = np.unique(photo_of_node)
    centres = [np.flatnonzero(photo_of_node == photo).mean() for photo in photos]
    top_axis = axes.secondary_xaxis("top")
    top_axis.set_ticks(centres, [f"photo {photo + 1}" for photo in photos], fontsize=9)
    top_axis.tick_params(length=0)


def _outline_clique(axes: Axes, in_clique: Bool[np.ndarray, " nodes"]) -> None:
    """Draws a box around each block of cells whose rows and columns are all in the clique."""
    changes = np.flatnonzero(np.diff(in_clique)) + 1
    runs = np.split(np.arange(len(in_clique)), changes)
    clique_runs = [run for run in runs if in_clique[run[0]]]
    for columns, rows in itertools.product(clique_runs, repeat=2):
        corner = (columns[0] - 0.5, rows[0] - 0.5)
        axes.add_patch(Rectangle(corner, len(columns), len(rows), fill=False, edgecolor=PLAN, linewidth=1.2))


def photo_maps(story: StoryRecord, strongest: int = 10) -> Figure:
    """Draws M_I under the photos: how well the `strongest` candidates suit their photo. The planned ones stand out."""
    scored_words = [pair for maps in story.window_maps for pair in zip(maps.candidates, maps.m_i, strict=True)]
    if not scored_words:
        raise ValueError("this story has no maps: its model's selector is not MCSM")
    highest_score = max(scores.max() for _, scores in scored_words)

    columns = min(len(scored_words), _PHOTOS_PER_ROW)
    rows = math.ceil(len(scored_words) / _PHOTOS_PER_ROW)
    figure = Figure(2.7 * columns, 4.6 * rows)
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[2, 2.6] * rows)
    for number, (words, scores) in enumerate(scored_words):
        row, column = divmod(number, _PHOTOS_PER_ROW)
        photo_axes = figure.add_subplot(grid[2 * row, column])
        bar_axes = figure.add_subplot(grid[2 * row + 1, column])
        place_in_album = story.seen.shown[number]
        photo_axes.imshow(open_photo(story.seen.photos[place_in_album], _PHOTO_PIXELS))
        photo_axes.axis("off")
        _draw_m_i(bar_axes, words, scores, story.concepts[place_in_album], strongest)
        bar_axes.set_xlim(0, highest_score)
    return figure


def _draw_m_i(
    axes: Axes, words: list[str], scores: Float[np.ndarray, " K"], planned: Sequence[str], strongest: int
) -> None:
    """Draws a bar for each of one photo's strongest candidates."""
    best = np.argsort(scores[: len(words)])[-strongest:]
    best_words = [words[place] for place in best]
    colours = [PLAN if word in planned else REST for word in best_words]
    axes.barh(best_words, scores[best], color=colours)
    axes.set_xlabel("M_I")
    axes.spines[["top", "right"]].set_visible(False)
