"""The τ search: Bron–Kerbosch on bitsets, scoring each maximal clique by Eq. 6."""

import dataclasses
from typing import Any

import numba
import numpy as np
from jaxtyping import Float, Int
from numba.extending import intrinsic

from vst_jax.config import CliqueConfig

KEPT = 64  # The best cliques of a round that are returned.
_ONE = np.uint64(1)
_TINY = 1e-30  # Keeps the logarithms finite.


@dataclasses.dataclass(frozen=True)
class CliqueSearch:
    tau: float
    cliques: list[Int[np.ndarray, " size"]]  # Best first; empty if none had a size in range.
    scores: Float[np.ndarray, " cliques"]


def _lower_popcount(_context: Any, word: Any) -> tuple[Any, Any]:
    return numba.int64(word), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


_popcount: Any = intrinsic(_lower_popcount)


@numba.njit(cache=True, nogil=True, inline="always")
def _lowest_bit(word: np.uint64) -> int:
    return _popcount(~word & (word - _ONE))


@numba.njit(cache=True, nogil=True, inline="always")
def _overlap(a: np.ndarray, row: int, b: np.ndarray, other: int) -> int:
    count = 0
    for word in range(a.shape[1]):
        count += _popcount(a[row, word] & b[other, word])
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
    belongs to the clique of the first `d` members.
    """
    nodes, words = adjacent.shape
    possible, excluded = np.zeros((max_size + 1, words), np.uint64), np.zeros((max_size + 1, words), np.uint64)
    branches = np.zeros((max_size + 1, words), np.uint64)
    members, sum_c, sum_i = np.zeros(max_size, np.int64), np.zeros(max_size + 1), np.zeros(max_size + 1)
    for node in range(nodes):
        if _overlap(adjacent, node, adjacent, node) >= min_size - 1:
            possible[0, node >> 6] |= _ONE << np.uint64(node & 63)
    found, worst, depth, entered = 0, 0, 0, True
    while depth >= 0 and budget > 0:
        if entered:
            entered = False
            budget -= 1
            branches[depth] = 0
            size = _overlap(possible, depth, possible, depth)
            if size == 0 and depth >= min_size and _overlap(excluded, depth, excluded, depth) == 0:
                found += 1
                score = sum_c[depth] / (depth * (depth - 1)) + sum_i[depth] / depth
                if score > scores[worst]:
                    scores[worst] = score
                    best[worst] = -1
                    best[worst, :depth] = members[:depth]
                    worst = int(scores.argmin())
            elif size > 0 and depth < max_size and depth + size >= min_size:
                pivot, most = 0, -1
                for word in range(words):
                    bits = possible[depth, word] | excluded[depth, word]
                    while bits and most < size - 1:
                        node = 64 * word + _lowest_bit(bits)
                        bits &= bits - _ONE
                        shared = _overlap(adjacent, node, possible, depth)
                        if shared > most:
                            pivot, most = node, shared
                # No node here has enough neighbours among the others to lead to a clique that is large enough.
                hopeless = depth + 1 + most < min_size
                for word in range(0 if hopeless else words):
                    branches[depth, word] = possible[depth, word] & ~adjacent[pivot, word]
        word = 0
        while word < words and not branches[depth, word]:
            word += 1
        if word == words:
            depth -= 1
            continue
        place = _lowest_bit(branches[depth, word])
        node, bit = 64 * word + place, _ONE << np.uint64(place)
        branches[depth, word] ^= bit
        possible[depth, word] ^= bit
        excluded[depth, word] |= bit
        if depth + 1 + _overlap(possible, depth, adjacent, node) < min_size:  # Most branches end here.
            budget -= 1
            continue
        for other in range(words):
            possible[depth + 1, other] = possible[depth, other] & adjacent[node, other]
            excluded[depth + 1, other] = excluded[depth, other] & adjacent[node, other]
        pairs = 0.0
        for index in range(depth):
            pairs += log_c[node, members[index]]
        members[depth], sum_c[depth + 1], sum_i[depth + 1] = node, sum_c[depth] + 2 * pairs, sum_i[depth] + log_i[node]
        depth, entered = depth + 1, True
    return found, budget


@numba.njit(cache=True, nogil=True)
def _row_peaks(m_c: np.ndarray) -> np.ndarray:
    """Each node's strongest edge, from half of the map.

    Non-negative floats order as their bits do, and integers vectorise.
    """
    bits, peaks = m_c.view(np.int32), np.zeros(len(m_c), np.int32)
    for node in range(len(m_c)):
        row, peak = bits[node, :node], np.int32(0)
        for other in range(node):
            peak = max(peak, row[other])
            peaks[other] = max(peaks[other], row[other])
        peaks[node] = peak
    return peaks.view(np.float32)


@numba.njit(cache=True, nogil=True)
def _round(
    m_c: np.ndarray,
    m_i: np.ndarray,
    nodes: np.ndarray,
    tau: float,
    min_size: int,
    max_size: int,
    budget: int,
    kept: int,
) -> tuple[int, int, np.ndarray, np.ndarray]:
    """One threshold, on the nodes that have an edge at it."""
    best, scores = np.full((kept, max_size), -1), np.full(kept, -np.inf)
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
    found, budget = _bron_kerbosch(adjacent, log_c, log_i, min_size, max_size, budget, best, scores)
    return found, budget, best, scores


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
    kept: int,
) -> tuple[float, np.ndarray, np.ndarray]:
    peaks = np.where(m_i > 0, _row_peaks(m_c), np.float32(0))
    result_tau, result_best, result_scores = tau, np.full((kept, max_size), -1), np.full(kept, -np.inf)
    while True:
        nodes = np.nonzero(peaks >= tau)[0]
        # Likely nodes go first, so that a search that runs out of budget has seen the good cliques.
        nodes = nodes[np.argsort(-m_i[nodes], kind="mergesort")]
        found, budget, best, scores = _round(m_c, m_i, nodes, tau, min_size, max_size, budget, kept)
        if found >= min_cliques or scores.max() > result_scores.max() + 1e-6:  # Not the same clique, rounded anew.
            result_tau, result_best, result_scores = tau, best, scores
            for clique in result_best:
                for index in range(max_size):
                    if clique[index] >= 0:
                        clique[index] = nodes[clique[index]]
        if found >= min_cliques or budget <= 0 or tau * step < floor:
            return result_tau, result_best, result_scores
        tau *= step


def search(
    m_c: Float[np.ndarray, "nodes nodes"], m_i: Float[np.ndarray, " nodes"], config: CliqueConfig, kept: int = KEPT
) -> CliqueSearch:
    """Lowers τ until enough maximal cliques have a size in range. `m_c` is symmetric; nodes with no `m_i` stay out.

    At the floor, or the end of the budget, the result is the round that held the best clique so far.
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
    order = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
    sizes = (best >= 0).sum(axis=1).tolist()
    return CliqueSearch(tau, [best[row, : sizes[row]] for row in order.tolist()], scores[order])
