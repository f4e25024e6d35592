"""Converts the maps for pandas and NetworkX."""

import networkx as nx
import numpy as np
import pandas as pd

from vst_jax.types.plans import Maps, check_maps


def labelled(maps: Maps) -> tuple[pd.DataFrame, pd.Series]:
    """Returns M_C and M_I without their padding, indexed by the photo's place, from 0, and the word."""
    check_maps(maps)
    nodes = maps.strongest(None)
    index = pd.MultiIndex.from_tuples([maps.node(node) for node in nodes], names=["photo", "word"])
    m_c = pd.DataFrame(maps.m_c[np.ix_(nodes, nodes)], index=index, columns=index)
    m_i = pd.Series(maps.m_i.flat[nodes], index=index, name="m_i")
    return m_c, m_i


def to_networkx(maps: Maps, tau: float | None = None) -> nx.Graph:
    """Returns the graph that the clique search sees at τ, by default its last. Nodes have `photo`, `word` and `m_i`."""
    check_maps(maps)
    threshold = np.float64(maps.tau if tau is None else tau)
    eligible = maps.eligible.ravel()
    is_edge = (maps.m_c >= threshold) & np.outer(eligible, eligible)

    graph = nx.Graph()
    for first, second in np.argwhere(np.triu(is_edge, 1)).tolist():
        graph.add_edge(first, second, weight=float(maps.m_c[first, second]))
    for node, attributes in graph.nodes.items():
        photo, word = maps.node(node)
        attributes.update(photo=photo, word=word, m_i=float(maps.m_i.flat[node]))
    return graph
