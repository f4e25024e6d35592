"""The thresholded graph, and its cliques."""

import itertools

import networkx as nx
import numpy as np

from vst_jax.concepts.plan import Maps
from vst_jax.report.exports import to_networkx
from vst_jax.report.figure import PHOTO_COLOURS, PLAN, REST, Figure

_COUNTED = 20_000  # Cliques at one τ.


def clique_graph(maps: Maps, nodes: int = 45, cliques: int = 8) -> Figure:
    """The graph at the search's τ, cut to its strongest nodes, beside the best candidate cliques and their scores."""
    whole, chosen, figure = to_networkx(maps), maps.clique.tolist(), Figure(13, 7)
    strongest = sorted(whole, key=lambda node: (node not in chosen, -whole.degree(node, "weight")))[:nodes]
    graph, (left, right) = whole.subgraph(strongest), figure.subplots(1, 2, width_ratios=[3, 2])
    ring = sorted(graph, key=lambda node: (graph.nodes[node]["photo"], -graph.nodes[node]["m_i"]))
    places = nx.circular_layout(ring)
    for edges, colour, alpha in ((graph.edges, REST, 0.5), (graph.subgraph(chosen).edges, PLAN, 0.45)):
        nx.draw_networkx_edges(graph, places, list(edges), width=0.7, edge_color=colour, alpha=alpha, ax=left)
    for photo, members in itertools.groupby(ring, lambda node: graph.nodes[node]["photo"]):
        nx.draw_networkx_nodes(
            graph,
            places,
            list(members),
            node_size=60,
            node_color=PHOTO_COLOURS[photo],
            label=f"photo {photo + 1}",
            ax=left,
        )
    for node, (x, y) in places.items():
        style = {"color": PLAN, "fontweight": "bold"} if node in chosen else {"color": "0.35"}
        angle = np.degrees(np.arctan2(y, x)) + 180 * (x < 0)
        left.text(
            1.05 * x,
            1.05 * y,
            graph.nodes[node]["word"],
            rotation=angle,
            rotation_mode="anchor",
            ha="left" if x >= 0 else "right",
            va="center",
            fontsize=9,
            **style,
        )
    left.set(
        xlim=(-1.4, 1.4),
        ylim=(-1.4, 1.4),
        aspect=1,
        title=f"{len(graph)} of the {len(whole)} nodes that have an edge at τ = {maps.tau:.3g}",
    )
    left.axis("off")
    if ring:
        left.legend(loc="lower left", frameon=False, fontsize=8)

    def difference(clique: np.ndarray) -> str:
        gained, lost = (
            " ".join(sign + maps.node(node)[1] for node in sorted(nodes)[:4])
            for sign, nodes in (("+", {*clique} - {*chosen}), ("−", {*chosen} - {*clique}))
        )
        return f"{gained} {lost}".strip() or f"the plan, {len(clique)} concepts"

    scores = maps.scores[:cliques]
    right.scatter(scores, range(len(scores)), color=[PLAN, *[REST] * len(scores)][: len(scores)], s=70)
    right.set_yticks(range(len(scores)), list(map(difference, maps.cliques[:cliques])), fontsize=9)
    right.set(
        xlabel="score (Eq. 6)",
        title="The best cliques, by how they differ from the plan",
        ylim=(max(len(scores), 1) - 0.5, -0.5),
    )
    right.grid(axis="y", color="0.9")
    right.set_axisbelow(True)
    return figure


def cliques_against_tau(maps: Maps, steps: int = 15) -> Figure:
    """How many maximal cliques there are, and how large, as τ falls to a little below where the search ended."""
    taus = np.geomspace(max(maps.m_c.max(), maps.tau), maps.tau * 0.7, steps)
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
