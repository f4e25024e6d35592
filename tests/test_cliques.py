import dataclasses

import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.peers.cliques import search
from vst_jax import UserError, recipes
from vst_jax.concepts import cliques
from vst_jax.concepts.plan import clique_plan
from vst_jax.config import CliqueConfig

BUNDLED = recipes.load("default").selector.cliques
CANDIDATES = [[f"word{photo}x{place}" for place in range(100)] for photo in range(5)]


def symmetric(values):
    return np.float32(np.triu(values, 1) + np.triu(values, 1).T)


@given(
    seed=st.integers(0, 10**6),
    nodes=st.integers(2, 140),
    degree=st.floats(1, 14),
    low=st.integers(2, 4),
    extra=st.integers(0, 5),
    wanted=st.sampled_from([1, 5, 1000]),
)
def test_the_search_finds_the_cliques_that_networkx_finds(seed, nodes, degree, low, extra, wanted):
    random = np.random.default_rng(seed)
    m_c = symmetric(random.random((nodes, nodes)) * (random.random((nodes, nodes)) < degree / nodes))
    m_i = np.float32(random.random(nodes) * (random.random(nodes) < 0.9))
    config = CliqueConfig(
        tau=0.8, tau_step=0.5, tau_floor=0.01, min_size=low, max_size=low + extra, min_cliques=wanted, budget=10**7
    )
    ours, theirs = (
        cliques.search(m_c, m_i, config, kept=5000),
        cliques.CliqueSearch(*search(networkx, m_c, m_i, config)),
    )
    assert ours.tau == pytest.approx(theirs.tau)
    assert sorted(map(sorted, ours.cliques)) == sorted(map(sorted, theirs.cliques))
    np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-5)
    np.testing.assert_allclose(cliques.search(m_c, m_i, config, kept=3).scores, theirs.scores[:3], atol=1e-5)


def test_the_score_is_equation_6():
    m_c, m_i = symmetric(np.array([[0, 0.5, 0.4], [0, 0, 0.8], [0, 0, 0]])), np.float32([0.9, 0.3, 0.6])
    found = cliques.search(m_c, m_i, CliqueConfig(min_size=3, max_size=3, min_cliques=1))
    assert found.scores == pytest.approx([2 * np.log(0.5 * 0.4 * 0.8) / 6 + np.log(0.9 * 0.3 * 0.6) / 3])


@pytest.mark.parametrize("name", ["flat", "empty", "dense", "exponential"])
def test_hard_maps_end_with_a_plan_for_every_photo(name):
    random, nodes = np.random.default_rng(0), np.arange(500)
    m_c = {
        "flat": np.full((500, 500), 0.5),
        "empty": np.zeros((500, 500)),
        "dense": random.random((500, 500)),
        "exponential": nodes[:, None] // 25 != nodes // 25,  # 25 ** 20 maximal cliques.
    }[name]
    plan = clique_plan(CANDIDATES, symmetric(m_c), np.float32(random.random((5, 100))), BUNDLED)
    assert all(plan.concepts)
    assert BUNDLED.min_size <= sum(map(len, plan.concepts)) <= BUNDLED.max_size + 5


def test_without_a_clique_the_plan_is_the_top_of_m_i():
    m_i = np.zeros((5, 100), np.float32)
    m_i[[0, 0, 3], [7, 2, 1]] = 0.9, 0.8, 0.7
    plan = clique_plan(
        CANDIDATES, np.zeros((500, 500), np.float32), m_i, dataclasses.replace(BUNDLED, min_size=3, cover=0)
    )
    assert plan.concepts == [["word0x7", "word0x2"], [], [], ["word3x1"], []]


def test_a_photo_with_none_of_its_first_tags_in_the_clique_gets_the_likeliest():
    m_i = np.full((5, 100), 0.01, np.float32)
    m_i[[0, 1, 2, 1, 1], [7, 9, 1, 2, 3]] = 0.9, 0.8, 0.7, 0.1, 0.2
    plan = clique_plan(
        CANDIDATES, np.zeros((500, 500), np.float32), m_i, dataclasses.replace(BUNDLED, min_size=3, cover=3)
    )
    assert plan.concepts[:3] == [["word0x7", "word0x0"], ["word1x9", "word1x2"], ["word2x1"]]


def test_nan_maps_are_a_clear_error():
    with pytest.raises(UserError, match="NaN"):
        clique_plan(CANDIDATES, np.full((500, 500), np.nan), np.ones((5, 100)), BUNDLED)


def test_the_bundled_model_spends_its_nodes_on_distinct_words_and_the_papers_does_not():
    candidates = [["cake", f"own{photo}"] for photo in range(5)]
    m_i = np.float32([[0.9 - 0.01 * abs(photo - 2), 0.2] for photo in range(5)])
    m_c = symmetric(np.outer(m_i, m_i))
    config = dataclasses.replace(BUNDLED, min_size=5, max_size=6, min_cliques=1)
    plan = clique_plan(candidates, m_c, m_i, config)
    assert plan.concepts == [["own0"], ["own1"], ["cake", "own2"], ["own3"], ["own4"]]
    assert plan.maps.node(plan.maps.cliques[0][0]) == (2, "cake")
    assert clique_plan(candidates, m_c, m_i, dataclasses.replace(config, distinct=False)).concepts == [["cake"]] * 5
