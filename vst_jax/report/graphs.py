"""The thresholded graph, and its cliques."""

import itertools
from typing import Any

import networkx as nx
import numpy as np

from vst_jax.concepts.plan import Maps, check_maps
from vst_jax.report.exports import to_networkx
from vst_jax.report.figure import PHOTO_COLOURS, PLAN, REST, Figure

_COUNTED = 20_000  # Cliques at one τ.


def clique_graph(maps: Maps, nodes: int = 45, cliques: int = 8) -> Figure:
    """The graph at the search's τ, cut to its strongest nodes, beside the best candidate cliques and their scores."""
    check_maps(maps)
    figure = Figure(13, 7)
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    _draw_ring(left, maps, nodes)
    _draw_scores(right, maps, cliques)
    return figure


def _draw_ring(axes: Any, maps: Maps, nodes: int) -> None:
    whole, chosen = to_networkx(maps), maps.clique.tolist()
    graph = whole.subgraph(sorted(whole, key=lambda node: (node not in chosen, -whole.degree(node, "weight")))[:nodes])
    ring = sorted(graph, key=lambda node: (graph.nodes[node]["photo"], -graph.nodes[node]["m_i"]))
    places = nx.circular_layout(ring)
    for edges, colour, alpha in ((graph.edges, REST, 0.5), (graph.subgraph(chosen).edges, PLAN, 0.45)):
        nx.draw_networkx_edges(graph, places, list(edges), width=0.7, edge_color=colour, alpha=alpha, ax=axes)
    for photo, members in itertools.groupby(ring, lambda node: graph.nodes[node]["photo"]):
        dots = {"node_size": 60, "node_color": PHOTO_COLOURS[photo], "label": f"photo {photo + 1}"}
        nx.draw_networkx_nodes(graph, places, list(members), **dots, ax=axes)
    for node, (x, y) in places.items():
        style = {"color": PLAN, "fontweight": "bold"} if node in chosen else {"color": "0.35"}
        angle = np.degrees(np.arctan2(y, x)) + 180 * (x < 0)
        outward = {"rotation": angle, "rotation_mode": "anchor", "ha": "left" if x >= 0 else "right", "va": "center"}
        axes.text(1.05 * x, 1.05 * y, graph.nodes[node]["word"], fontsize=9, **outward, **style)
    title = f"{len(graph)} of the {len(whole)} nodes that have an edge at τ = {maps.tau:.3g}"
    axes.set(xlim=(-1.4, 1.4), ylim=(-1.4, 1.4), aspect=1, title=title)
    axes.axis("off")
    if ring:
        axes.legend(loc="lower left", frameon=False, fontsize=8)


def _draw_scores(axes: Any, maps: Maps, cliques: int) -> None:
    chosen = maps.clique.tolist()

    def difference(clique: np.ndarray) -> str:
        gained, lost = (
            " ".join(sign + maps.node(node)[1] for node in sorted(nodes)[:4])
            for sign, nodes in (("+", {*clique} - {*chosen}), ("−", {*chosen} - {*clique}))
        )
        return f"{gained}\n{lost}".strip() or f"the plan, {len(clique)} concepts"

    scores = maps.scores[:cliques]
    axes.scatter(scores, range(len(scores)), color=[PLAN, *[REST] * len(scores)][: len(scores)], s=70)
    axes.set_yticks(range(len(scores)), list(map(difference, maps.cliques[:cliques])), fontsize=9)
    axes.set_title("The best cliques,\nby how they differ from the plan")
    axes.set(xlabel="score (Eq. 6)", ylim=(max(len(scores), 1) - 0.5, -0.5))
    axes.grid(axis="y", color="0.9")
    axes.set_axisbelow(True)


def cliques_against_tau(maps: Maps, steps: int = 15) -> Figure:
    """How many maximal cliques there are, and how large, as τ falls to a little below where the search ended."""
    check_maps(maps)
    eligible = maps.eligible.ravel()
    taus = np.geomspace(maps.m_c[np.ix_(eligible, eligible)].max(initial=maps.tau), maps.tau * 0.7, steps)
    sizes = [
        [len(clique) for clique in itertools.islice(nx.find_cliques(to_networkx(maps, tau)), _COUNTED)] for tau in taus
    ]
    figure = Figure(10, 3.6)
    count, size = figure.subplots(1, 2, sharex=True)
    count.plot(taus, list(map(len, sizes)), "o-")
    count.set(ylabel=f"maximal cliques, counted up to {_COUNTED:,}", yscale="symlog", xscale="log")
    size.plot(taus, [max(own, default=0) for own in sizes], "o-", label="largest")
    size.plot(taus, [np.median(own or 0) for own in sizes], "o-", color=REST, label="median")
    size.set(ylabel="concepts in a clique")
    count.invert_xaxis()
    for axes in (count, size):
        axes.axvline(maps.tau, color=PLAN, linestyle="--", label="the search's τ")
        axes.set_xlabel("τ")
    size.legend(frameon=False)
    return figure
