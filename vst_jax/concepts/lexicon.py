"""The concept vocabulary, with all that the training split taught about its words."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Self

import numpy as np

from vst_jax.arrays import Float, Int
from vst_jax.concepts.graph import ConceptGraph
from vst_jax.model_folder import Part


@dataclasses.dataclass(frozen=True)
class Lexicon:
    words: list[str]
    embeddings: Float[np.ndarray, "words width"]  # SigLIP's, centred.
    story_counts: Int[np.ndarray, " words"]  # Training passages that use the word.
    tag_counts: Int[np.ndarray, " words"]  # Training photos whose captions use it; zero if it is no tag.
    photo_centre: Float[np.ndarray, " features"]  # The mean photo, to the backbone.
    siglip_centre: Float[np.ndarray, " width"]  # And to SigLIP, which tags it.
    graph: ConceptGraph

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def spell(self, ids: Iterable[int]) -> list[str]:
        """The words for a row of ids, without its padding."""
        return [self.words[index] for index in ids if index >= 0]

    def to_part(self) -> Part:
        arrays = dataclasses.asdict(self)
        return Part(words=arrays.pop("words"), arrays=arrays)

    @classmethod
    def from_part(cls, part: Part) -> Self:
        return cls(words=part.words, **part.arrays | {"graph": ConceptGraph(**part.arrays["graph"])})
