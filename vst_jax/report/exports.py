"""The maps for other libraries."""

import networkx as nx
import numpy as np
import pandas as pd

from vst_jax.concepts.plan import Maps, check_maps


def labelled(maps: Maps) -> tuple[pd.DataFrame, pd.Series]:
    """M_C and M_I without their padding, indexed by the photo's place, from 0, and the word."""
    check_maps(maps)
    nodes = maps.strongest(None)
    index = pd.MultiIndex.from_tuples(list(map(maps.node, nodes)), names=["photo", "word"])
    m_c = pd.DataFrame(maps.m_c[np.ix_(nodes, nodes)], index, index)
    return m_c, pd.Series(maps.m_i.flat[nodes], index, name="m_i")


def to_networkx(maps: Maps, tau: float | None = None) -> nx.Graph:
    """The graph that the clique search sees at τ, by default its last. Nodes have `photo`, `word` and `m_i`."""
    check_maps(maps)
    graph, allowed = nx.Graph(), maps.eligible.ravel()
    strong = maps.m_c >= np.float64(maps.tau if tau is None else tau)
    pairs = np.argwhere(np.triu(strong & np.outer(allowed, allowed), 1))
    graph.add_weighted_edges_from((a, b, float(maps.m_c[a, b])) for a, b in pairs.tolist())
    for node, attributes in graph.nodes.items():
        attributes |= dict(zip(("photo", "word"), maps.node(node), strict=True), m_i=float(maps.m_i.flat[node]))
    return graph
