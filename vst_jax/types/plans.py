"""The plan that a selector makes for a window, and the correlation maps behind it."""

import collections
import dataclasses

import numpy as np
from jaxtyping import Bool, Float, Int

from vst_jax.errors import UserError
from vst_jax.types.options import Concepts


@dataclasses.dataclass(frozen=True)
class Maps:
    """Why MCSM chose a plan. Node `photo * K + k` is a photo's k-th candidate, and padding is zero in both maps."""

    candidates: Concepts
    m_c: Float[np.ndarray, "nodes nodes"]  # The chance that two nodes belong in one story.
    m_i: Float[np.ndarray, "photos K"]  # The chance that a node belongs in its photo's passage.
    tau: float  # The threshold on M_C at which the search ended.
    cliques: list[Int[np.ndarray, " size"]]  # The best maximal cliques at τ, best first.
    scores: Float[np.ndarray, " cliques"]  # Their scores by Eq. 6.
    eligible: Bool[np.ndarray, "photos K"]  # It marks the nodes that the search was given.

    @property
    def clique(self) -> Int[np.ndarray, " size"]:
        """The nodes of the chosen clique, which is empty if the search found none."""
        return self.cliques[0] if self.cliques else np.zeros(0, int)

    def strongest(self, count: int | None, eligible: bool = False) -> Int[np.ndarray, " nodes"]:
        """Returns the nodes that are most worth showing: photo by photo, the clique's and then the best by M_I.

        Args:
            count: The number of nodes for each photo, or None for all. The clique's are never left out.
            eligible: Leave out the nodes that the search was not given.
        """
        nodes: list[int] = []
        for photo, words in enumerate(self.candidates):
            ranked = photo * self.m_i.shape[1] + np.argsort(-self.m_i[photo, : len(words)], kind="stable")
            in_clique = np.isin(ranked, self.clique)
            others = ranked[~in_clique & (self.eligible.flat[ranked] | (not eligible))]
            room = None if count is None else max(count - in_clique.sum(), 0)
            nodes += [*ranked[in_clique], *others[:room]]
        return np.array(nodes, int)

    def chances(self) -> dict[str, float]:
        """Returns each candidate word's M_I, summed over the photos."""
        totals: dict[str, float] = collections.defaultdict(float)
        for words, row in zip(self.candidates, self.m_i.tolist(), strict=True):
            for word, chance in zip(words, row, strict=False):
                totals[word] += chance
        return dict(totals)

    def node(self, index: int) -> tuple[int, str]:
        """Returns a node's photo and word."""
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
    """The concepts that each photo's passage should use."""

    concepts: Concepts
    maps: Maps | None = None  # Only MCSM has these.
