"""Runs the τ search with no budget, on a graph library's maximal cliques. The tests use it as their oracle."""

import importlib
from types import ModuleType

import numpy as np

from vst_jax.config import CliqueConfig

Maps = list[tuple[np.ndarray, np.ndarray]]  # It has M_C and a flat M_I for each story.


def _maximal_cliques(library: ModuleType, edges: list[list[int]], config: CliqueConfig) -> list[list[int]]:
    graph = library.Graph(edges)
    if library.__name__ == "igraph":
        return graph.maximal_cliques(config.min_size, config.max_size)
    return [clique for clique in library.find_cliques(graph) if config.min_size <= len(clique) <= config.max_size]


def _score(clique: np.ndarray, m_c: np.ndarray, m_i: np.ndarray) -> float:
    """Returns a clique's score by Eq. 6."""
    pairs = m_c[np.ix_(clique, clique)][np.triu_indices(len(clique), 1)]
    return np.log(pairs).mean() + np.log(m_i[clique]).mean()


def search(
    library: ModuleType, m_c: np.ndarray, m_i: np.ndarray, config: CliqueConfig
) -> tuple[float, list[np.ndarray], np.ndarray]:
    """Returns the τ that the search chose, every clique at that τ and their scores, best first.

    Args:
        library: networkx or igraph.
        m_c: The symmetric map of the pairs' strengths.
        m_i: Each node's chance. A node whose chance is zero is left out.
        config: The search's settings, of which the budget is ignored.
    """
    tau = config.tau
    best_tau = tau
    best_cliques: list[np.ndarray] = []
    best_scores = np.zeros(0)
    strengths = np.triu(m_c * np.outer(m_i > 0, m_i > 0), 1)
    while True:
        edges = np.argwhere(strengths >= np.float64(tau)).tolist()
        cliques = [np.array(clique) for clique in _maximal_cliques(library, edges, config)]
        scores = np.array([_score(clique, m_c, m_i) for clique in cliques])
        has_enough = len(cliques) >= config.min_cliques
        if has_enough or scores.max(initial=-np.inf) > best_scores.max(initial=-np.inf) + 1e-6:
            order = np.argsort(-scores)
            best_tau = tau
            best_cliques = [cliques[index] for index in order]
            best_scores = scores[order]
        if has_enough or tau * config.tau_step < config.tau_floor:
            return best_tau, best_cliques, best_scores
        tau *= config.tau_step


class Searcher:
    """The side of the cliques benchmark that runs the named graph library."""

    def __init__(self, library: str, maps: dict[str, Maps]) -> None:
        self._library = importlib.import_module(library)
        self._maps = maps

    def search(self, kind: str, config: CliqueConfig) -> list[list[int]]:
        """Returns the sorted nodes of the best clique in each of the maps of one kind."""
        best = []
        for m_c, m_i in self._maps[kind]:
            _, cliques, _ = search(self._library, m_c, m_i, config)
            best.append(sorted(cliques[0].tolist()))
        return best
