"""The τ search and Eq. 6 on the bundled model's maps, against the same search written with networkx."""

import argparse
import functools
from collections.abc import Callable, Iterator

import networkx as nx
import numpy as np

from benchmarks.timing import Row, compare
from vst_jax.concepts import cliques, tagger
from vst_jax.concepts.cliques import CliqueSearch
from vst_jax.config import WINDOW, CliqueConfig
from vst_jax.model_folder import STARTER
from vst_jax.pipeline import Pipeline

STORIES = 32
_Maps = list[tuple[np.ndarray, np.ndarray]]


def networkx_search(m_c: np.ndarray, m_i: np.ndarray, config: CliqueConfig) -> CliqueSearch:
    """`cliques.search` with no budget, keeping every clique. The tests use it as their oracle."""
    tau, best = config.tau, CliqueSearch(config.tau, [], np.zeros(0))
    weights = np.triu(m_c * np.outer(m_i > 0, m_i > 0), 1)
    while True:
        graph = nx.Graph(np.argwhere(weights >= np.float64(tau)).tolist())
        found = [np.array(c) for c in nx.find_cliques(graph) if config.min_size <= len(c) <= config.max_size]
        scores = np.array(
            [np.log(m_c[np.ix_(c, c)][np.triu_indices(len(c), 1)]).mean() + np.log(m_i[c]).mean() for c in found]
        )
        if len(found) >= config.min_cliques or scores.max(initial=-np.inf) > best.scores.max(initial=-np.inf) + 1e-6:
            order = np.argsort(-scores)
            best = CliqueSearch(tau, [found[index] for index in order], scores[order])
        if len(found) >= config.min_cliques or tau * config.tau_step < config.tau_floor:
            return best
        tau *= config.tau_step


def _trained_maps() -> _Maps:
    """Maps for made-up albums, so that no photos are needed: each photo is a theme word plus a word near it."""
    model, random = Pipeline.load(STARTER), np.random.default_rng(0)
    lexicon, data = model.lexicon, model.model.recipe.data
    vectors = lexicon.embeddings
    themes = random.choice(len(vectors), STORIES, p=lexicon.tag_counts / lexicon.tag_counts.sum())
    near = random.permuted(np.argsort(-vectors[themes] @ vectors.T)[:, :40], axis=1)[:, :WINDOW]
    features = tagger.unit(vectors[themes, None] + vectors[near])
    tags = np.stack([tagger.tag(photos, vectors, lexicon.tag_counts, data.tag_prior, data.tags) for photos in features])
    batch = {"features": features, "tags": tags, "photo_mask": np.ones((STORIES, WINDOW), bool)}
    plans = model.plans(model.with_candidates(batch), 0)
    return [(plan.maps.m_c, plan.maps.m_i.ravel()) for plan in plans if plan.maps]


def _each(search: Callable[..., CliqueSearch], maps: _Maps, config: CliqueConfig) -> list[CliqueSearch]:
    return [search(m_c, m_i, config) for m_c, m_i in maps]


def run(options: argparse.Namespace) -> Iterator[Row]:
    maps = _trained_maps()
    for config in (CliqueConfig(min_size=7, max_size=15), CliqueConfig()):
        ours, peer = (functools.partial(_each, search, maps, config) for search in (cliques.search, networkx_search))
        case = f"{STORIES} trained maps, cliques of {config.min_size} to {config.max_size}"
        row = compare(case, ours, peer, "networkx", options.repeats)
        for own, other in zip(ours(), peer(), strict=True):
            np.testing.assert_array_equal(np.sort(own.cliques[0]), np.sort(other.cliques[0]))
        yield row
