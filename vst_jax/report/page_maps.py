"""Works out all that the story page shows of one window's maps. Its script only draws."""

import contextlib
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from vst_jax.concepts.plan import largest_cliques
from vst_jax.config import CliqueConfig
from vst_jax.errors import UserError
from vst_jax.types.plans import Maps

_NODES_PER_PHOTO = 6
_STRONGEST_PAIRS = 5
_STOPS_ABOVE = 10  # The slider has this many stops from the model's τ up to the strongest pair.
_STOPS_BELOW = 4  # It has this many below, down to a quarter of the model's τ.


class Node(TypedDict):
    """A candidate word."""

    word: str
    photo: int  # The number of its photo in the album, from 1.
    colour: int  # The place of that photo in the window.


class Stop(TypedDict):
    """A position of the slider."""

    tau: float
    clique: list[int]  # Places among the shown nodes.


class PageMaps(TypedDict):
    """One window's part of the page."""

    photos: list[int]  # The numbers of its photos in the album.
    nodes: list[Node]  # The strongest candidates, photo by photo.
    candidate_count: int  # The number of nodes that the search was given.
    m_c: list[list[float]]
    pairs: list[list[int]]  # The strongest pairs of those nodes, strongest first.
    stops: list[Stop]
    model_stop: int  # The stop that has the model's own τ and clique.


def page_maps(maps: Maps, places_in_album: Sequence[int]) -> PageMaps:
    """Returns a window's strongest nodes, with the largest clique among them at each τ that the slider offers."""
    nodes = maps.strongest(_NODES_PER_PHOTO, eligible=True)
    m_c = maps.m_c[np.ix_(nodes, nodes)] * (1 - np.eye(len(nodes), dtype=np.float32))
    m_i = maps.m_i.flat[nodes]

    def stop(tau: float) -> Stop:
        with contextlib.suppress(UserError):  # Above the strongest pair there is no clique.
            return Stop(tau=tau, clique=largest_cliques(m_c, m_i, CliqueConfig(), tau).cliques[0].tolist())
        return Stop(tau=tau, clique=[])

    below = np.geomspace(maps.tau / 4, maps.tau, _STOPS_BELOW, endpoint=False).tolist()
    above = np.geomspace(maps.tau, m_c.max(initial=maps.tau), _STOPS_ABOVE + 1)[1:].tolist()
    own = Stop(tau=maps.tau, clique=np.flatnonzero(np.isin(nodes, maps.clique)).tolist())
    pairs = np.transpose(np.triu_indices(len(nodes), 1))
    strongest = np.argsort(-m_c[pairs[:, 0], pairs[:, 1]], kind="stable")[:_STRONGEST_PAIRS]
    return PageMaps(
        photos=[place + 1 for place in places_in_album],
        nodes=[
            Node(word=word, photo=places_in_album[photo] + 1, colour=photo) for photo, word in map(maps.node, nodes)
        ],
        candidate_count=int(maps.eligible.sum()),
        m_c=m_c.astype(float).tolist(),
        pairs=pairs[strongest].tolist(),
        stops=[*map(stop, below), own, *map(stop, above)],
        model_stop=len(below),
    )
