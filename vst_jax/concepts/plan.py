"""From correlation maps to the plan: the concepts that each photo's passage should use."""

import collections
import dataclasses
import functools

import numpy as np
from jaxtyping import Bool, Float, Int

from vst_jax.concepts import cliques
from vst_jax.config import WINDOW, CliqueConfig
from vst_jax.errors import UserError

_LARGEST = 40  # Concepts of a plan at a τ that the user chose.


@dataclasses.dataclass(frozen=True)
class Maps:
    """Why MCSM chose a plan. Node `photo * K + k` is a photo's k-th candidate; padding has zeros in both maps."""

    candidates: list[list[str]]
    m_c: Float[np.ndarray, "nodes nodes"]
    m_i: Float[np.ndarray, "photos K"]
    tau: float
    cliques: list[Int[np.ndarray, " size"]]  # The best at τ, best first.
    scores: Float[np.ndarray, " cliques"]  # Eq. 6.
    eligible: Bool[np.ndarray, "photos K"]  # The nodes that the search was given.

    @property
    def clique(self) -> Int[np.ndarray, " size"]:
        """The chosen one; empty if the search found none."""
        return self.cliques[0] if self.cliques else np.zeros(0, int)

    def strongest(self, count: int | None, eligible: bool = False) -> Int[np.ndarray, " nodes"]:
        """Photo by photo, the clique's nodes and then the best by M_I: `count` a photo, or all if that is None."""
        size, nodes = self.m_i.shape[1], list[int]()
        for photo, words in enumerate(self.candidates):
            own = photo * size + np.argsort(-self.m_i[photo, : len(words)], kind="stable")
            chosen = np.isin(own, self.clique)
            rest = own[~chosen & (self.eligible.flat[own] | (not eligible))]
            nodes += [*own[chosen], *rest[: None if count is None else max(count - chosen.sum(), 0)]]
        return np.array(nodes, int)

    def chances(self) -> dict[str, float]:
        """Each candidate word's M_I, summed over the photos."""
        totals: dict[str, float] = collections.defaultdict(float)
        for words, row in zip(self.candidates, self.m_i.tolist(), strict=True):
            for word, chance in zip(words, row, strict=False):
                totals[word] += chance
        return dict(totals)

    def node(self, index: int) -> tuple[int, str]:
        """A node's photo and word."""
        photo, place = divmod(int(index), self.m_i.shape[1])
        return photo, self.candidates[photo][place]


def check_maps(maps: object) -> None:
    """Refuses what `Story.maps` holds when it is not the maps of one window."""
    if isinstance(maps, list):
        raise UserError(f"this album was planned in {len(maps)} windows; pass the maps of one, such as story.maps[0]")
    if not isinstance(maps, Maps):
        raise UserError(f"this takes a story's maps, which only MCSM makes, and not {type(maps).__name__}")


@dataclasses.dataclass(frozen=True)
class Plan:
    concepts: list[list[str]]  # For each photo.
    maps: Maps | None = None


def picked_words(candidates: list[list[str]], picked: np.ndarray, scores: np.ndarray) -> list[list[str]]:
    """The picked candidates of each photo, best first."""
    return [
        [words[place] for place in np.argsort(-row, kind="stable") if marks[place]]
        for words, marks, row in zip(candidates, picked, scores, strict=True)
    ]


def _likeliest_nodes(words: np.ndarray, m_i: np.ndarray) -> Bool[np.ndarray, "photos K"]:
    """Marks, for each word, its node under the photo that suits it best."""
    order = np.argsort(-m_i, axis=None, kind="stable")
    marked = np.zeros(m_i.shape, bool)
    marked.flat[order[np.unique(words.flat[order], return_index=True)[1]]] = True
    return marked


def clique_plan(
    candidates: list[list[str]],
    m_c: Float[np.ndarray, "nodes nodes"],
    m_i: Float[np.ndarray, "photos K"],
    config: CliqueConfig,
    tau: float | None = None,
) -> Plan:
    """The best clique or, if the search found none, the top of M_I. Sizes are for five photos, and shrink for fewer.

    With `tau`, it is the best of the largest cliques at that τ.
    """
    if not (np.isfinite(m_i).all() and np.isfinite(m_c).all()):
        raise UserError("the correlation maps hold NaN or infinity; the selector's weights or its input are damaged")
    words = np.array([row + [""] * (m_i.shape[1] - len(row)) for row in candidates])
    real = words != ""
    if not real.any():
        raise UserError("these photos have no candidate concepts: none of their tags is in the model's vocabulary")
    low, high = (max(2, round(size * len(m_i) / WINDOW)) for size in (config.min_size, config.max_size))
    eligible = real & _likeliest_nodes(words, m_i) if config.distinct else real
    search = functools.partial(cliques.search, m_c, (m_i * eligible).ravel())
    if tau is None:
        found = search(dataclasses.replace(config, min_size=low, max_size=high))
    else:
        for low in range(_LARGEST, 1, -1):
            fixed = dataclasses.replace(config, tau=tau, tau_floor=tau, min_size=low, max_size=_LARGEST)
            if (found := search(fixed)).cliques:
                break
        else:
            raise UserError(
                f"at τ = {tau} no maximal clique has 2 to {_LARGEST} concepts; try one nearer story.maps.tau"
            )

    picked = np.zeros(m_i.shape, bool)
    strongest = np.argsort(np.where(eligible, -m_i, np.inf), axis=None, kind="stable")[: min(low, eligible.sum())]
    picked.flat[found.cliques[0] if found.cliques else strongest] = True
    for photo, seeds in enumerate(real & (np.arange(m_i.shape[1]) < config.cover)):
        if seeds.any() and not picked[photo, seeds].any():
            unused = ~np.isin(words[photo], words[picked])
            picked[photo, np.where(seeds, m_i[photo] + unused, -1).argmax()] = True
    maps = Maps(candidates, m_c, m_i, found.tau, found.cliques, found.scores, eligible)
    return Plan(picked_words(candidates, picked, m_i), maps)
