"""The τ search with no budget, on a graph library's maximal cliques. The tests use it as their oracle."""

import importlib
from typing import Any

import numpy as np

from vst_jax.config import CliqueConfig

Maps = list[tuple[np.ndarray, np.ndarray]]


def _maximal(library: Any, edges: list[list[int]], config: CliqueConfig) -> list[list[int]]:
    if library.__name__ == "igraph":
        return library.Graph(edges).maximal_cliques(config.min_size, config.max_size)
    return [
        clique
        for clique in library.find_cliques(library.Graph(edges))
        if config.min_size <= len(clique) <= config.max_size
    ]


def search(
    library: Any, m_c: np.ndarray, m_i: np.ndarray, config: CliqueConfig
) -> tuple[float, list[np.ndarray], np.ndarray]:
    """τ, and every clique there with its score, best first."""
    tau = config.tau
    best: tuple[float, list[np.ndarray], np.ndarray] = tau, [], np.zeros(0)
    weights = np.triu(m_c * np.outer(m_i > 0, m_i > 0), 1)
    while True:
        found = list(map(np.array, _maximal(library, np.argwhere(weights >= np.float64(tau)).tolist(), config)))
        scores = np.array(
            [np.log(m_c[np.ix_(c, c)][np.triu_indices(len(c), 1)]).mean() + np.log(m_i[c]).mean() for c in found]
        )
        if len(found) >= config.min_cliques or scores.max(initial=-np.inf) > best[2].max(initial=-np.inf) + 1e-6:
            order = np.argsort(-scores)
            best = tau, [found[index] for index in order], scores[order]
        if len(found) >= config.min_cliques or tau * config.tau_step < config.tau_floor:
            return best
        tau *= config.tau_step


class Searcher:
    def __init__(self, library: str, maps: dict[str, Maps]) -> None:
        self._library, self._maps = importlib.import_module(library), maps

    def search(self, kind: str, config: CliqueConfig) -> list[list[int]]:
        return [sorted(search(self._library, m_c, m_i, config)[1][0].tolist()) for m_c, m_i in self._maps[kind]]
