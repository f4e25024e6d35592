import dataclasses

import jax
import numpy as np
import pytest
from scipy import sparse

from vst_jax import recipes
from vst_jax.concepts import tagger
from vst_jax.concepts.graph import ConceptGraph
from vst_jax.concepts.graph_learning import Observation, learn_graph
from vst_jax.config import DataConfig
from vst_jax.selectors.gat import GatLayer, edges
from vst_jax.types.windows import Role

BEACH, WAVE, SAND, RARE, SNOW, FUN, SUN = range(7)
COUNTS = np.array([9, 9, 9, 4, 9, 9, 9])
STORIES = [
    Observation("a", [[BEACH], [SNOW]], [[BEACH, WAVE, SAND, RARE], [SNOW]]),
    Observation("b", [[BEACH]], [[BEACH, WAVE, FUN, RARE]]),
    Observation("c", [[BEACH]], [[BEACH, WAVE, FUN]]),
    *[Observation("d", [[BEACH]], [[SUN]])] * 5,
]
CONCEPTNET = np.array([[BEACH, WAVE], [SAND, BEACH], [BEACH, RARE], [BEACH, SUN]])
PAPER = DataConfig(conceptnet=True, associations=False, ranked=False, candidates=4)
BUNDLED = dataclasses.replace(recipes.load("default").data, candidates=4)


def candidates(config, tags=((BEACH,),)):
    """Returns the candidates of photos with these tags, and their ties."""
    graph = learn_graph(STORIES, COUNTS, CONCEPTNET, config)
    window = graph.window(np.zeros((len(tags), 1)), [Role.GOES_ON] * len(tags), np.array(tags), config)
    return window.candidates, window.ties


def test_the_papers_filters_drop_rare_words_and_words_that_never_meet_the_seed():
    (words,), _ = candidates(PAPER)
    assert (words[0], set(words[1:3]), words[3]) == (BEACH, {WAVE, SAND}, -1)


def test_ranking_keeps_the_strongest_and_the_paper_keeps_any():
    def kept(config):
        return {candidates(config, [[BEACH], [other], [other]])[0][0, 1] for other in range(7)}

    two = dataclasses.replace(PAPER, candidates=2)
    assert kept(two) == {WAVE, SAND}
    assert kept(dataclasses.replace(two, ranked=True)) == {WAVE}


def test_an_association_needs_two_albums_and_no_conceptnet_edge():
    (words,), (ties,) = candidates(BUNDLED)
    assert words.tolist() == [BEACH, WAVE, FUN, -1]
    assert ties == pytest.approx([3 / 14, 3 / 14, 2 / 14, 0])


def test_tags_follow_the_cosine_then_the_prior_and_skip_words_that_are_no_tags():
    embeddings, photo, counts = np.eye(4), np.array([[0.7, 0.5, 0.48, 0.0]]), np.array([0, 1, 50, 1])
    assert tagger.tag(photo, embeddings[1:], counts, 0.0, 4).tolist() == [[1, 2, 3, -1]]
    assert tagger.tag(photo, embeddings[1:], counts, 0.5, 2).tolist() == [[2, 1]]


def test_the_banded_gat_is_a_plain_gat_on_the_papers_graph():
    random, photos, nodes, width, heads = np.random.default_rng(0), 4, 6, 8, 2
    words = random.integers(-1, 9, (photos, nodes - 1))
    linked = random.random((9, 9)) < 0.2
    linked = linked | linked.T | np.eye(9, dtype=bool)
    x, layer = np.float32(random.normal(size=(1, photos, nodes, width))), GatLayer(heads, "float32")
    joined = edges(
        words[None], jax.numpy.asarray(ConceptGraph.from_matrices(*[sparse.csr_array(linked)] * 2).adjacency())
    )
    variables = layer.init(jax.random.key(0), x, joined)
    ours = layer.apply(variables, x, joined)[0]

    params = jax.device_get(variables["params"])
    messages = (x[0] @ params["message"]["kernel"]).reshape(photos, nodes, heads, -1)
    real = [
        (photo, node) for photo in range(photos) for node in range(nodes) if not node or words[photo, node - 1] >= 0
    ]

    def adjacent(p, i, q, j):
        return abs(p - q) <= 1 and linked[words[p, i - 1], words[q, j - 1]] if i and j else p == q

    for node in real:
        around = np.stack([messages[other] for other in real if adjacent(*node, *other)])
        scores = (messages[node] * params["attention"][0] + around * params["attention"][1]).sum(axis=-1)
        weights = np.exp(np.maximum(scores, 0.2 * scores))
        mixed = ((weights / weights.sum(axis=0))[..., None] * around).sum(axis=0).ravel()
        np.testing.assert_allclose(ours[node], np.where(mixed > 0, mixed, np.expm1(mixed)), atol=1e-5)
