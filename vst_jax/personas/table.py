"""Personas, which are named sets of Image-Chat's traits."""

import dataclasses
import difflib
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from vst_jax.errors import UserError
from vst_jax.formats.parts import Part
from vst_jax.personas import allow_list

# These are C1 to C5 of Prabhumoye et al. (2019).
PRESETS = {
    "boastful": "arrogant conceited egocentric lazy money-minded narcissistic pompous resentful".split(),
    "doubtful": "skeptical paranoid".split(),
    "lively": "energetic enthusiastic exciting happy vivacious excitable".split(),
    "deadpan": "bland uncreative".split(),
    "patriotic": ["patriotic"],
}
# BART learns the presets from allowed traits alone. The paper's vain ones boast by belittling others.
VOICE_PRESETS = PRESETS | {"boastful": ["confident", "extravagant", "grand", "money-minded"], "doubtful": ["skeptical"]}


def plain_name(name: str) -> str:
    """Returns a trait's name in lower case and without its gloss: `Conceited (Arrogant)` is `conceited`."""
    return " ".join(re.sub(r"\(.*", "", name).casefold().split())


def find(name: str, names: Sequence[str]) -> int:
    """Returns the place among `names` of a persona that a user named."""
    if not names:
        raise UserError(f"persona {name!r}: this model was trained without personas")
    if plain_name(name) in names:
        return names.index(plain_name(name))
    nearest = difflib.get_close_matches(plain_name(name), names, 5, 0)
    raise UserError(
        f"persona {name!r}: this model has no such; the nearest of its {len(names)} are {', '.join(nearest)}"
    )


@dataclasses.dataclass(frozen=True)
class Traits:
    """Image-Chat's traits, with the vectors of Eq. 9. Those have no width if the data was prepared without a BERT."""

    names: list[str]
    counts: Int[np.ndarray, " traits"]  # The number of each trait's training utterances.
    vectors: Float[np.ndarray, "traits width"]  # P, the mean of BERT's vectors for a trait's utterances.
    story_vector: Float[np.ndarray, " width"]  # S, the same mean for the passages of the training stories.

    def to_part(self) -> Part:
        """Returns the traits in their stored form."""
        return Part({"counts": self.counts, "vectors": self.vectors, "story_vector": self.story_vector}, self.names)


@dataclasses.dataclass(frozen=True)
class Personas:
    """A model's table of personas, whose rows its parameters are indexed by.

    It also has rows for refused traits, which no writer learns or uses. So the allow-list can change, and a stored
    model or checkpoint keeps its shapes.
    """

    names: list[str]
    traits: list[list[str]]
    vectors: Float[np.ndarray, "personas width"]  # P, over all of a persona's utterances.
    story_vector: Float[np.ndarray, " width"]

    @classmethod
    def from_groups(cls, groups: Mapping[str, list[str]], traits: Traits) -> Self:
        """Builds the table from each persona's name and the names of its traits."""
        counts = np.array([np.isin(traits.names, group) * traits.counts for group in groups.values()], np.float32)
        vectors = counts @ traits.vectors / counts.sum(axis=1).clip(1)[:, None]
        return cls(list(groups), list(groups.values()), vectors, traits.story_vector)

    @property
    def offered(self) -> list[str]:
        """The names that a story may be written in: the presets, and personas that have only allowed traits."""
        return [
            name
            for name, traits in zip(self.names, self.traits, strict=True)
            if traits == PRESETS.get(name) or allow_list.ALLOWED.issuperset(traits)
        ]

    @property
    def stand_ins(self) -> Int[np.ndarray, " personas"]:
        """The row that BART uses for each persona.

        That is its own, unless it is a preset that an earlier model learned from refused traits too. Then it is that of
        the first trait that the preset has now.
        """
        rows = np.arange(len(self.names), dtype=np.int32)
        for row, (name, traits) in enumerate(zip(self.names, self.traits, strict=True)):
            present_traits = VOICE_PRESETS.get(name, traits)
            if traits != present_traits and present_traits[0] in self.names:
                rows[row] = self.names.index(present_traits[0])
        return rows

    def row(self, name: str) -> int:
        """Returns the row of the voice that a user asked for, or refuses it."""
        if not isinstance(name, str):
            raise UserError(f"persona must be the name of one voice, not {name!r}")
        offered = self.offered
        if plain_name(name) in allow_list.REFUSED.union(self.names).difference(offered):
            raise UserError(f"persona {name!r}: is refused, since only voices that suit a family album are offered")
        return self.names.index(offered[find(name, offered)])

    def draw(self, number: int) -> int:
        """Returns the row of the offered persona that a random number picks."""
        offered = self.offered
        if not offered:
            raise UserError(f"none of this model's personas ({', '.join(self.names)}) suits a family album")
        return self.names.index(offered[number % len(offered)])

    def assigned(self, story_id: str) -> int:
        """Returns the row of a story's persona. The paper assigns one at random; this draw is the same in every run."""
        return self.draw(zlib.crc32(story_id.encode()))

    def to_part(self) -> Part:
        """Returns the table in its stored form, with a line of text for each persona and its traits."""
        lines = ["\t".join([name, *traits]) for name, traits in zip(self.names, self.traits, strict=True)]
        return Part({"vectors": self.vectors, "story_vector": self.story_vector}, lines)

    @classmethod
    def from_part(cls, part: Part) -> Self:
        """Returns the table that `to_part` stored."""
        rows = [line.split("\t") for line in part.words]
        return cls([row[0] for row in rows], [row[1:] for row in rows], **part.arrays)


NO_PERSONAS = Personas([], [], np.zeros((0, 0)), np.zeros(0))
