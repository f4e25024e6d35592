"""The τ search and Eq. 6, on the bundled model's maps and on dense ones, against networkx and igraph."""

import argparse
import importlib.util
from collections.abc import Iterator

import numpy as np

from benchmarks import albums, checkpoints, decode
from benchmarks.machine import machine
from benchmarks.peers.cliques import Maps
from benchmarks.timing import Row, compare, in_new_process, sides, within
from vst_jax.concepts import cliques
from vst_jax.config import CliqueConfig
from vst_jax.formats.model_folder import STARTER
from vst_jax.parallel.threads import thread_map
from vst_jax.pipeline import Pipeline

STORIES = 32


class Ours:
    def __init__(self, maps: dict[str, Maps]) -> None:
        self._maps = maps

    def search(self, kind: str, config: CliqueConfig) -> list[list[int]]:
        return [sorted(cliques.search(m_c, m_i, config).cliques[0].tolist()) for m_c, m_i in self._maps[kind]]

    def search_together(self, times: int) -> None:
        thread_map(lambda maps: cliques.search(maps[0], maps[1], CliqueConfig()), self._maps["trained"] * times)


def _trained_maps() -> Maps:
    model = Pipeline.load(STARTER)
    return [
        (plan.maps.m_c, plan.maps.m_i.ravel()) for plan in model.plans(albums.features(model, STORIES), 0) if plan.maps
    ]


def _dense_maps(count: int) -> Maps:
    """A quarter of all pairs pass the first τ, as early in training: over a hundred thousand maximal cliques."""
    random = np.random.default_rng(0)
    halves = np.triu(random.random((count, 500, 500), np.float32) * 0.4, 1)
    return [(half + half.T, random.random(500, np.float32)) for half in halves]


def run(options: argparse.Namespace) -> Iterator[Row]:
    maps = {"trained": in_new_process(_trained_maps)[0], "dense": _dense_maps(2)}
    peers = [
        (name, "peers.cliques:Searcher", name, maps)
        for name in ("networkx", "igraph")
        if importlib.util.find_spec(name)
    ]
    paper, unbounded = CliqueConfig(min_size=7, max_size=15), CliqueConfig(min_size=7, max_size=15, budget=10**9)
    with sides(("ours", "cliques:Ours", maps), *peers) as contenders:
        for kind, config in (("trained", paper), ("trained", CliqueConfig()), ("dense", unbounded)):
            ours, *others = (side("search", kind, config) for side in contenders)
            np.testing.assert_equal(others, [ours] * len(others))
            case = f"{len(ours)} {kind} maps, cliques of {config.min_size} to {config.max_size}"
            yield from compare(case, contenders, ("search", kind, config), options.repeats)
        times = 8 if machine().gpu else 1
        searching = min(contenders[0].measure("search_together", times)[1] for _ in range(1 + options.repeats))
    with checkpoints.bart(options) as folder, sides(("ours", "decode:Ours", folder, "bfloat16")) as (writer,):
        work = ("decode", decode.source(times * STORIES), "nucleus", decode.TOKENS)
        writing = min(writer.measure(*work)[1] for _ in range(1 + options.repeats))
    yield within(f"{times * STORIES} searches, share of the time to decode as many", searching / writing, 0.1)
