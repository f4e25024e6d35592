"""Turns correlation maps into a plan, by the best of their maximal cliques."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float

from vst_jax.concepts import cliques, plan_additions
from vst_jax.config import WINDOW, CliqueConfig
from vst_jax.errors import UserError
from vst_jax.types.options import Concepts
from vst_jax.types.plans import Maps, Plan


def picked_words(
    candidates: Concepts, picked: Bool[np.ndarray, "photos K"], scores: Float[np.ndarray, "photos K"]
) -> Concepts:
    """Returns the picked candidates of each photo, best first."""
    return [
        [words[place] for place in np.argsort(-row, kind="stable") if marks[place]]
        for words, marks, row in zip(candidates, picked, scores, strict=True)
    ]


def clique_plan(
    candidates: Concepts,
    m_c: Float[np.ndarray, "nodes nodes"],
    m_i: Float[np.ndarray, "photos K"],
    config: CliqueConfig,
    tau: float | None = None,
) -> Plan:
    """Returns the plan of the best maximal clique or, if the search finds none, of the top of M_I.

    Args:
        candidates: The words of each photo's nodes.
        m_c: The map between concepts.
        m_i: The map between photos and their concepts.
        config: The search's settings. Its sizes are for five photos, and shrink for fewer.
        tau: If this is given, the plan is the best of the largest cliques at that threshold. One above the
            strongest pair gives that pair.
    """
    if not (np.isfinite(m_i).all() and np.isfinite(m_c).all()):
        raise UserError("the correlation maps hold NaN or infinity; the selector's weights or its input are damaged")
    words = np.array([row + [""] * (m_i.shape[1] - len(row)) for row in candidates])
    eligible = words != ""
    if config.distinct:
        eligible &= plan_additions.likeliest_nodes(words, m_i)

    min_size, max_size = (max(2, round(size * len(m_i) / WINDOW)) for size in (config.min_size, config.max_size))
    node_chances = (m_i * eligible).ravel()
    if tau is None:
        result = cliques.search(m_c, node_chances, dataclasses.replace(config, min_size=min_size, max_size=max_size))
    else:
        pairs = np.triu(m_c[np.ix_(eligible.ravel(), eligible.ravel())], 1)
        result = largest_cliques(m_c, node_chances, config, min(tau, float(pairs.max(initial=0)) or tau))

    picked = np.zeros(m_i.shape, bool)
    if result.cliques:
        picked.flat[result.cliques[0]] = True
    else:
        best_first = np.argsort(np.where(eligible, -m_i, np.inf), axis=None, kind="stable")
        picked.flat[best_first[: min(min_size, eligible.sum())]] = True
    if config.cover:
        picked = plan_additions.cover_photos(picked, words, m_i, config.cover)
    maps = Maps(candidates, m_c, m_i, result.tau, result.cliques, result.scores, eligible)
    return Plan(picked_words(candidates, picked, m_i), maps)


def largest_cliques(
    m_c: Float[np.ndarray, "nodes nodes"], m_i: Float[np.ndarray, " nodes"], config: CliqueConfig, tau: float
) -> cliques.CliqueSearch:
    """Returns the largest cliques at a given τ, best first, and refuses a τ at which there is none."""
    largest = config.max_size_at_given_tau
    for min_size in range(largest, 1, -1):
        at_tau = dataclasses.replace(config, tau=tau, tau_floor=tau, min_size=min_size, max_size=largest)
        result = cliques.search(m_c, m_i, at_tau)
        if result.cliques:
            return result
    raise UserError(f"at τ = {tau} no maximal clique has 2 to {largest} concepts; try one nearer story.maps.tau")
