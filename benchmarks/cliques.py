"""Times the τ search and Eq. 6 against networkx and igraph, on the bundled model's maps and on dense ones."""

import argparse
import dataclasses
import importlib.util
from collections.abc import Iterator

import numpy as np

from benchmarks import albums, checkpoints, decode
from benchmarks.machine import machine
from benchmarks.peers.cliques import Maps
from benchmarks.timing import Row, Side, compare, in_new_process, sides, within
from vst_jax import recipes
from vst_jax.concepts import cliques
from vst_jax.config import CliqueConfig
from vst_jax.formats.model_folder import STARTER
from vst_jax.parallel.threads import thread_map
from vst_jax.pipeline import Pipeline
from vst_jax.selectors.mcsm import McsmConfig

STORIES = 32
_NODES = 500


class Ours:
    """Our side of the benchmark, which holds the maps of each kind."""

    def __init__(self, maps: dict[str, Maps]) -> None:
        self._maps = maps

    def search(self, kind: str, config: CliqueConfig) -> list[list[int]]:
        """Returns the sorted nodes of the best clique in each of the maps of one kind, searched on one core."""
        return [sorted(cliques.search(m_c, m_i, config).cliques[0].tolist()) for m_c, m_i in self._maps[kind]]

    def search_together(self, times: int, config: CliqueConfig) -> None:
        """Searches each of the trained maps a given number of times, on all cores as the pipeline does."""
        thread_map(lambda maps: cliques.search(maps[0], maps[1], config), self._maps["trained"] * times)


def _bundled_config() -> CliqueConfig:
    selector = recipes.load("default").selector
    assert isinstance(selector, McsmConfig)
    return selector.cliques


def _trained_maps() -> Maps:
    model = Pipeline.load(STARTER)
    plans = model.select(albums.tasks(albums.windows(model, STORIES)))
    return [(plan.maps.m_c, plan.maps.m_i.ravel()) for plan in plans if plan.maps]


def _dense_maps(count: int) -> Maps:
    """Returns maps in which a quarter of all pairs pass the first τ, as early in training.

    Each has over a hundred thousand maximal cliques.
    """
    rng = np.random.default_rng(0)
    halves = np.triu(rng.random((count, _NODES, _NODES), np.float32) * 0.4, 1)
    return [(half + half.T, rng.random(_NODES, np.float32)) for half in halves]


def _best_seconds(side: Side, work: tuple[str, *tuple[object, ...]], repeats: int) -> float:
    return min(side.measure(*work).seconds for _ in range(1 + repeats))


def run(options: argparse.Namespace) -> Iterator[Row]:
    """Yields the rows of each search, and last the search's time as a share of the time to decode as many stories."""
    maps = {"trained": in_new_process(_trained_maps).result, "dense": _dense_maps(2)}
    libraries = [name for name in ("networkx", "igraph") if importlib.util.find_spec(name)]
    peers = [(name, "peers.cliques:Searcher", name, maps) for name in libraries]
    paper = CliqueConfig()
    bundled = _bundled_config()
    unbounded = dataclasses.replace(paper, budget=10**9)
    with sides(("ours", "cliques:Ours", maps), *peers) as contenders:
        for kind, config in (("trained", paper), ("trained", bundled), ("dense", unbounded)):
            ours, *others = (side("search", kind, config) for side in contenders)
            np.testing.assert_equal(others, [ours] * len(others))
            case = f"{len(ours)} {kind} maps, cliques of {config.min_size} to {config.max_size}"
            yield from compare(case, contenders, ("search", kind, config), options.repeats)
        times = 8 if machine().gpu else 1
        searching = _best_seconds(contenders[0], ("search_together", times, bundled), options.repeats)
    with checkpoints.bart(options) as folder, sides(("ours", "decode:Ours", folder, "bfloat16")) as (writer,):
        work = ("decode", decode.source(times * STORIES), "nucleus", decode.TOKENS)
        writing = _best_seconds(writer, work, options.repeats)
    yield within(f"{times * STORIES} searches, share of the time to decode as many", searching / writing, 0.1)
