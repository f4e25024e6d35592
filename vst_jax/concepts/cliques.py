"""The τ search, which runs Bron–Kerbosch on bitsets and scores each maximal clique by Eq. 6.

A set of nodes is a row of 64-bit words, in which node `n` is bit `n & 63` of word `n >> 6`. As in the paper, `m_c`
holds the strength of each pair of nodes, and `m_i` that of each node.
"""

import dataclasses
from typing import Any

import numba
import numpy as np
from jaxtyping import Float, Int
from numba.extending import intrinsic

from vst_jax.config import CliqueConfig

KEPT = 64  # A search returns at most this many of a round's best cliques.
_ONE = np.uint64(1)
_TINY = 1e-30  # This floor keeps the logarithms finite.
_MIN_GAIN = 1e-6  # A score that is better by less belongs to the same clique, rounded anew.


@dataclasses.dataclass(frozen=True)
class CliqueSearch:
    """The best cliques of one round, and the threshold at which they were found."""

    tau: float
    cliques: list[Int[np.ndarray, " size"]]  # The best is first. There are none if none had a size in range.
    scores: Float[np.ndarray, " cliques"]


def _lower_popcount(_context: Any, word: Any) -> tuple[Any, Any]:
    """Gives numba the signature and the code of the processor's instruction that counts a word's set bits."""
    return numba.int64(word), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


_popcount: Any = intrinsic(_lower_popcount)


@numba.njit(cache=True, nogil=True, inline="always")
def _lowest_bit(word: np.uint64) -> int:
    """Returns the place of the lowest set bit, by counting the zeros below it."""
    return _popcount(~word & (word - _ONE))


@numba.njit(cache=True, nogil=True, inline="always")
def _count_shared(sets: np.ndarray, row: int, other_sets: np.ndarray, other_row: int) -> int:
    """Counts the nodes that are in both `sets[row]` and `other_sets[other_row]`."""
    count = 0
    for word in range(sets.shape[1]):
        count += _popcount(sets[row, word] & other_sets[other_row, word])
    return count


@numba.njit(cache=True, nogil=True, inline="always")
def _count(sets: np.ndarray, row: int) -> int:
    """Counts the nodes in `sets[row]`."""
    count = 0
    for word in range(sets.shape[1]):
        count += _popcount(sets[row, word])
    return count


@numba.njit(cache=True, nogil=True)
def _bron_kerbosch(
    adjacent: np.ndarray,
    log_c: np.ndarray,
    log_i: np.ndarray,
    min_size: int,
    max_size: int,
    budget: int,
    best: np.ndarray,
    scores: np.ndarray,
) -> tuple[int, int]:
    """Finds the maximal cliques whose size is in range, and keeps the top scorers in `best` and `scores`.

    Returns how many there are, and what is left of the budget. The recursion is unrolled: level `d` of each array
    belongs to the clique of the first `d` members. It is one long function because it is the search's inner loop.
    """
    nodes, words = adjacent.shape
    levels = max_size + 1
    possible = np.zeros((levels, words), np.uint64)  # These nodes could join the clique (Bron–Kerbosch's P).
    excluded = np.zeros((levels, words), np.uint64)  # These could too, but were tried already (X).
    branches = np.zeros((levels, words), np.uint64)  # These possible nodes are still to be tried.
    members = np.zeros(max_size, np.int64)
    sum_c = np.zeros(levels)  # This sums `log_c` over the clique's ordered pairs.
    sum_i = np.zeros(levels)  # This sums `log_i` over its members.
    for node in range(nodes):
        if _count(adjacent, node) >= min_size - 1:
            possible[0, node >> 6] |= _ONE << np.uint64(node & 63)

    clique_count = 0
    worst = 0  # The next better clique replaces this row of `best`.
    depth = 0
    is_new_level = True
    while depth >= 0 and budget > 0:
        if is_new_level:
            is_new_level = False
            budget -= 1
            branches[depth] = 0
            possible_count = _count(possible, depth)
            if possible_count == 0 and depth >= min_size and _count(excluded, depth) == 0:
                # The clique is maximal.
                clique_count += 1
                score = sum_c[depth] / (depth * (depth - 1)) + sum_i[depth] / depth
                if score > scores[worst]:
                    scores[worst] = score
                    best[worst] = -1
                    best[worst, :depth] = members[:depth]
                    worst = int(scores.argmin())
            elif possible_count > 0 and depth < max_size and depth + possible_count >= min_size:
                # The pivot is the node with the most possible neighbours, and those need no branches of their own.
                pivot = 0
                pivot_degree = -1
                for word in range(words):
                    bits = possible[depth, word] | excluded[depth, word]
                    while bits and pivot_degree < possible_count - 1:
                        node = 64 * word + _lowest_bit(bits)
                        bits &= bits - _ONE
                        degree = _count_shared(adjacent, node, possible, depth)
                        if degree > pivot_degree:
                            pivot = node
                            pivot_degree = degree
                # If even the pivot has too few neighbours, no node here leads to a clique that is large enough.
                if depth + 1 + pivot_degree >= min_size:
                    for word in range(words):
                        branches[depth, word] = possible[depth, word] & ~adjacent[pivot, word]

        # Take this level's next branch, or go back up if it has none.
        word = 0
        while word < words and not branches[depth, word]:
            word += 1
        if word == words:
            depth -= 1
            continue
        place = _lowest_bit(branches[depth, word])
        node = 64 * word + place
        bit = _ONE << np.uint64(place)
        branches[depth, word] ^= bit
        possible[depth, word] ^= bit
        excluded[depth, word] |= bit
        if depth + 1 + _count_shared(possible, depth, adjacent, node) < min_size:  # Most branches end here.
            budget -= 1
            continue

        # Add the node to the clique, and go down a level.
        for other_word in range(words):
            possible[depth + 1, other_word] = possible[depth, other_word] & adjacent[node, other_word]
            excluded[depth + 1, other_word] = excluded[depth, other_word] & adjacent[node, other_word]
        new_pairs = 0.0
        for index in range(depth):
            new_pairs += log_c[node, members[index]]
        members[depth] = node
        sum_c[depth + 1] = sum_c[depth] + 2 * new_pairs
        sum_i[depth + 1] = sum_i[depth] + log_i[node]
        depth += 1
        is_new_level = True
    return clique_count, budget


@numba.njit(cache=True, nogil=True)
def _row_peaks(m_c: np.ndarray) -> np.ndarray:
    """Returns each node's strongest edge, reading only the lower half of the map.

    It compares the floats as integers: non-negative floats order as their bits do, and integer maxima vectorise.
    """
    bits = m_c.view(np.int32)
    peaks = np.zeros(len(m_c), np.int32)
    for node in range(len(m_c)):
        row = bits[node, :node]
        peak = np.int32(0)
        for other in range(node):
            peak = max(peak, row[other])
            peaks[other] = max(peaks[other], row[other])
        peaks[node] = peak
    return peaks.view(np.float32)


@numba.njit(cache=True, nogil=True)
def _search_round(
    m_c: np.ndarray,
    m_i: np.ndarray,
    nodes: np.ndarray,
    tau: float,
    min_size: int,
    max_size: int,
    budget: int,
    max_results: int,
) -> tuple[int, int, np.ndarray, np.ndarray]:
    """Searches the graph of the edges that reach `tau`, among the given nodes.

    Returns the number of cliques, what is left of the budget, the best cliques, and their scores. A clique is a row
    of places in `nodes`, padded with -1.
    """
    best = np.full((max_results, max_size), -1)
    scores = np.full(max_results, -np.inf)
    if len(nodes) < min_size:
        return 0, budget, best, scores
    adjacent = np.zeros((len(nodes), (len(nodes) + 63) // 64), np.uint64)
    log_c = np.empty((len(nodes), len(nodes)), np.float32)
    for a in range(len(nodes)):
        row = m_c[nodes[a]]
        for b in range(a):
            if row[nodes[b]] >= tau:
                adjacent[a, b >> 6] |= _ONE << np.uint64(b & 63)
                adjacent[b, a >> 6] |= _ONE << np.uint64(a & 63)
                log_c[a, b] = log_c[b, a] = np.log(row[nodes[b]])
    log_i = np.log(np.maximum(m_i[nodes].astype(np.float64), _TINY))
    clique_count, budget = _bron_kerbosch(adjacent, log_c, log_i, min_size, max_size, budget, best, scores)
    return clique_count, budget, best, scores


@numba.njit(cache=True, nogil=True)
def _search(
    m_c: np.ndarray,
    m_i: np.ndarray,
    tau: float,
    step: float,
    floor: float,
    min_size: int,
    max_size: int,
    min_cliques: int,
    budget: int,
    max_results: int,
) -> tuple[float, np.ndarray, np.ndarray]:
    """Runs the rounds of `search`. Returns a threshold, its best cliques padded with -1, and their scores."""
    peaks = np.where(m_i > 0, _row_peaks(m_c), np.float32(0))
    result_tau = tau
    result_best = np.full((max_results, max_size), -1)
    result_scores = np.full(max_results, -np.inf)
    while True:
        nodes = np.nonzero(peaks >= tau)[0]
        # Likely nodes go first, so that a search that runs out of budget has seen the good cliques.
        nodes = nodes[np.argsort(-m_i[nodes], kind="mergesort")]
        clique_count, budget, best, scores = _search_round(
            m_c, m_i, nodes, tau, min_size, max_size, budget, max_results
        )
        if clique_count >= min_cliques or scores.max() > result_scores.max() + _MIN_GAIN:
            result_tau = tau
            result_best = best
            result_scores = scores
            for clique in result_best:  # The round gave places in `nodes`, and the caller needs the nodes.
                for index in range(max_size):
                    if clique[index] >= 0:
                        clique[index] = nodes[clique[index]]
        if clique_count >= min_cliques or budget <= 0 or tau * step < floor:
            return result_tau, result_best, result_scores
        tau *= step


def search(
    m_c: Float[np.ndarray, "nodes nodes"], m_i: Float[np.ndarray, " nodes"], config: CliqueConfig, kept: int = KEPT
) -> CliqueSearch:
    """Lowers τ until enough maximal cliques have a size in range, and returns the best of them.

    At the floor, or the end of the budget, the result is the round that held the best clique so far.

    Args:
        m_c: The symmetric map of the pairs' strengths. A pair is an edge if its strength reaches τ.
        m_i: The nodes' strengths. A node with none stays out.
        config: The thresholds, the range of sizes, and the budget.
        kept: The most cliques to return.
    """
    tau, best, scores = _search(
        np.ascontiguousarray(m_c, np.float32),
        np.ascontiguousarray(m_i, np.float32),
        float(config.tau),
        float(config.tau_step),
        float(config.tau_floor),
        config.min_size,
        config.max_size,
        config.min_cliques,
        config.budget,
        kept,
    )
    filled_rows = np.isfinite(scores).sum()
    order = np.argsort(-scores, kind="stable")[:filled_rows]
    sizes = (best >= 0).sum(axis=1).tolist()
    cliques = [best[row, : sizes[row]] for row in order.tolist()]
    return CliqueSearch(tau, cliques, scores[order])
