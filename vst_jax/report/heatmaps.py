"""M_C and M_I."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.patches import Rectangle

from vst_jax.concepts.plan import Maps, check_maps
from vst_jax.photos.reading import open_photo
from vst_jax.report.figure import PLAN, REST, Figure
from vst_jax.types.stories import StoryRecord


def _draw(axes: Any, maps: Maps, nodes: np.ndarray, top: float) -> Any:
    photos, chosen = nodes // maps.m_i.shape[1], np.isin(nodes, maps.clique)
    image = axes.imshow(
        maps.m_c[np.ix_(nodes, nodes)], cmap="Blues", norm=PowerNorm(0.5, 0, top or 1), interpolation="nearest"
    )
    size = min(9, 430 * axes.figure.get_figheight() / 8 / len(nodes))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(range(len(nodes)), [maps.node(node)[1] for node in nodes], fontsize=size, parse_math=False)
        for label in itertools.compress(axis.get_ticklabels(), chosen):
            label.set(color=PLAN, fontweight="bold")
    axes.tick_params(length=0)
    axes.tick_params("x", labelrotation=90)
    for border in np.flatnonzero(np.diff(photos)) + 0.5:
        axes.axhline(border, color="0.3", linewidth=0.8)
        axes.axvline(border, color="0.3", linewidth=0.8)
    above = axes.secondary_xaxis("top")
    above.set_ticks(
        [np.flatnonzero(photos == photo).mean() for photo in np.unique(photos)],
        [f"photo {photo + 1}" for photo in np.unique(photos)],
        fontsize=9,
    )
    above.tick_params(length=0)
    runs = [
        (places[0], len(places))
        for places in np.split(np.arange(len(nodes)), np.flatnonzero(np.diff(chosen)) + 1)
        if chosen[places[0]]
    ]
    for (x, width), (y, height) in itertools.product(runs, runs):
        axes.add_patch(Rectangle((x - 0.5, y - 0.5), width, height, fill=False, edgecolor=PLAN, linewidth=1.2))
    return image


def correlation_map(maps: Maps, strongest: int | None = 8) -> Figure:
    """M_C for each photo's `strongest` candidates, or for all if that is None. The chosen clique is outlined."""
    check_maps(maps)
    nodes = maps.strongest(strongest)
    side = max(7.0, 0.075 * len(nodes))
    figure = Figure(side + 1.2, side)
    axes = figure.subplots()
    figure.colorbar(_draw(axes, maps, nodes, maps.m_c.max()), shrink=0.6, label="M_C")
    axes.set_title(
        f"How likely two concepts are to be in one story. Outlined: the clique, at τ = {maps.tau:.3g}", fontsize=10
    )
    return figure


def compare_maps(each: Mapping[str, Maps], strongest: int | None = 5) -> Figure:
    """Maps of the same candidates side by side: predicted and gold, or of checkpoints. The last picks the nodes."""
    for maps in each.values():
        check_maps(maps)
    *_, last = each.values()
    if any(maps.candidates != last.candidates for maps in each.values()):
        raise ValueError("the maps to compare must have the same candidates")
    shown, columns = {*last.strongest(strongest), *next(iter(each.values())).clique}, min(len(each), 3)
    nodes = np.array(sorted(shown, key=lambda node: (node // last.m_i.shape[1], -last.m_i.flat[node])))
    figure = Figure(5.8 * columns, 5.4 * -(-len(each) // columns))
    for place, (title, maps) in enumerate(each.items(), 1):
        axes = figure.add_subplot(-(-len(each) // columns), columns, place)
        figure.colorbar(_draw(axes, maps, nodes, maps.m_c[np.ix_(nodes, nodes)].max()), shrink=0.5)
        axes.set_title(title, parse_math=False)
    return figure


def photo_maps(story: StoryRecord, strongest: int = 10) -> Figure:
    """M_I beside the photos: how well each candidate suits its photo. The planned ones stand out."""
    rows = [(words, scores) for maps in story.windows for words, scores in zip(maps.candidates, maps.m_i, strict=True)]
    if not rows:
        raise ValueError("this story has no maps: its model's selector is not MCSM")
    columns, lines = min(len(rows), 5), -(-len(rows) // 5)
    figure = Figure(2.7 * columns, 4.6 * lines)
    grid = figure.add_gridspec(2 * lines, columns, height_ratios=[2, 2.6] * lines)
    for photo, (words, scores) in enumerate(rows):
        above, below = (figure.add_subplot(grid[2 * (photo // 5) + row, photo % 5]) for row in (0, 1))
        above.imshow(open_photo(story.seen.photos[story.seen.shown[photo]], 200))
        above.axis("off")
        best = np.argsort(scores[: len(words)])[-strongest:]
        planned = story.concepts[story.seen.shown[photo]]
        below.barh(
            [words[k] for k in best],
            scores[best],
            color=[PLAN if words[k] in planned else REST for k in best],
        )
        below.set(xlim=(0, max(scores.max() for _, scores in rows)), xlabel="M_I")
        below.spines[["top", "right"]].set_visible(False)
    return figure
