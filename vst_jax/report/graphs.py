"""Draws the graph of the concepts that M_C joins at a threshold τ, and its cliques."""

import itertools
from collections.abc import Sequence

import networkx as nx
import numpy as np
from matplotlib.axes import Axes

from vst_jax.report.exports import to_networkx
from vst_jax.report.figure import PHOTO_COLOURS, PLAN, REST, Figure
from vst_jax.types.plans import Maps, check_maps

_MAX_CLIQUES_PER_TAU = 20_000
_MAX_LISTED_WORDS = 4  # A label lists this many words that a clique adds to the plan, and as many that it lacks.
_LOWEST_TAU_SHARE = 0.7  # The curves go down to this share of the τ at which the search ended.
_WORD_RADIUS = 1.05  # The ring has a radius of one.


def clique_graph(maps: Maps, nodes: int = 45, cliques: int = 8) -> Figure:
    """Draws the graph at the search's τ, beside the best cliques and their scores.

    Args:
        maps: The maps of one window.
        nodes: How many of the strongest nodes to show.
        cliques: How many of the best cliques to show.
    """
    check_maps(maps)
    figure = Figure(13, 7)
    ring_axes, score_axes = figure.subplots(1, 2, width_ratios=[3, 2])
    _draw_ring(ring_axes, maps, nodes)
    _draw_scores(score_axes, maps, cliques)
    return figure


def _draw_ring(axes: Axes, maps: Maps, node_count: int) -> None:
    """Draws the strongest nodes on a circle, photo by photo, with the plan's nodes and edges in its colour."""
    whole_graph = to_networkx(maps)
    planned = maps.clique.tolist()
    ranked = sorted(whole_graph, key=lambda node: (node not in planned, -whole_graph.degree(node, "weight")))
    graph = whole_graph.subgraph(ranked[:node_count])
    ring = sorted(graph, key=lambda node: (graph.nodes[node]["photo"], -graph.nodes[node]["m_i"]))
    positions = nx.circular_layout(ring)

    planned_edges = list(graph.subgraph(planned).edges)
    nx.draw_networkx_edges(graph, positions, list(graph.edges), width=0.7, edge_color=REST, alpha=0.5, ax=axes)
    nx.draw_networkx_edges(graph, positions, planned_edges, width=0.7, edge_color=PLAN, alpha=0.45, ax=axes)
    for photo, nodes in itertools.groupby(ring, lambda node: graph.nodes[node]["photo"]):
        colour = PHOTO_COLOURS[photo]
        label = f"photo {photo + 1}"
        nx.draw_networkx_nodes(graph, positions, list(nodes), node_size=60, node_color=colour, label=label, ax=axes)
    for node, position in positions.items():
        _write_outside_ring(axes, graph.nodes[node]["word"], position, is_planned=node in planned)

    title = f"{len(graph)} of the {len(whole_graph)} nodes that have an edge at τ = {maps.tau:.3g}"
    axes.set(xlim=(-1.4, 1.4), ylim=(-1.4, 1.4), aspect=1, title=title)
    axes.axis("off")
    if ring:
        axes.legend(loc="lower left", frameon=False, fontsize=8)


def _write_outside_ring(axes: Axes, word: str, position: Sequence[float], is_planned: bool) -> None:
    """Writes a word along the ray through its node."""
    x, y = position
    on_the_left = x < 0
    angle = np.degrees(np.arctan2(y, x))
    if on_the_left:  # The word would be upside down.
        angle += 180
    text = axes.text(_WORD_RADIUS * x, _WORD_RADIUS * y, word, fontsize=9, color="0.35")
    text.set(rotation=angle, rotation_mode="anchor", ha="right" if on_the_left else "left", va="center")
    if is_planned:
        text.set(color=PLAN, fontweight="bold")


def _draw_scores(axes: Axes, maps: Maps, clique_count: int) -> None:
    """Draws the scores of the best cliques, of which the first is the plan."""
    scores = maps.scores[:clique_count]
    ranks = range(len(scores))
    colours = [PLAN if rank == 0 else REST for rank in ranks]
    labels = [_difference_from_plan(maps, clique) for clique in maps.cliques[:clique_count]]

    axes.scatter(scores, ranks, color=colours, s=70)
    axes.set_yticks(ranks, labels, fontsize=9)
    axes.set_title("The best cliques,\nby how they differ from the plan")
    axes.set(xlabel="score (Eq. 6)", ylim=(max(len(scores), 1) - 0.5, -0.5))
    axes.grid(axis="y", color="0.9")
    axes.set_axisbelow(True)


def _difference_from_plan(maps: Maps, clique: np.ndarray) -> str:
    gained = _signed_words(maps, set(clique) - set(maps.clique), "+")
    lost = _signed_words(maps, set(maps.clique) - set(clique), "−")
    return f"{gained}\n{lost}".strip() or f"the plan, {len(clique)} concepts"


def _signed_words(maps: Maps, nodes: set[int], sign: str) -> str:
    listed = [maps.node(node) for node in sorted(nodes)[:_MAX_LISTED_WORDS]]
    return " ".join(sign + word for _, word in listed)


def cliques_against_tau(maps: Maps, steps: int = 15) -> Figure:
    """Draws how many maximal cliques there are, and how large, as τ falls to a little below where the search ended."""
    check_maps(maps)
    eligible = maps.eligible.ravel()
    highest_tau = maps.m_c[np.ix_(eligible, eligible)].max(initial=maps.tau)
    taus = np.geomspace(highest_tau, maps.tau * _LOWEST_TAU_SHARE, steps)
    sizes_by_tau = [_clique_sizes(maps, tau) for tau in taus]
    counts = [len(sizes) for sizes in sizes_by_tau]
    largest = [max(sizes, default=0) for sizes in sizes_by_tau]
    medians = [np.median(sizes) if sizes else 0.0 for sizes in sizes_by_tau]

    figure = Figure(10, 3.6)
    count_axes, size_axes = figure.subplots(1, 2, sharex=True)
    count_axes.plot(taus, counts, "o-")
    count_axes.set(ylabel=f"maximal cliques, counted up to {_MAX_CLIQUES_PER_TAU:,}", yscale="symlog", xscale="log")
    size_axes.plot(taus, largest, "o-", label="largest")
    size_axes.plot(taus, medians, "o-", color=REST, label="median")
    size_axes.set(ylabel="concepts in a clique")
    count_axes.invert_xaxis()
    for axes in (count_axes, size_axes):
        axes.axvline(maps.tau, color=PLAN, linestyle="--", label="the search's τ")
        axes.set_xlabel("τ")
    size_axes.legend(frameon=False)
    return figure


def _clique_sizes(maps: Maps, tau: float) -> list[int]:
    cliques = nx.find_cliques(to_networkx(maps, tau))
    return [len(clique) for clique in itertools.islice(cliques, _MAX_CLIQUES_PER_TAU)]
