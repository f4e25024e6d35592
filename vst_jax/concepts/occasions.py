"""Tells an album's occasion, such as "a wedding", from all its photos together. Neither paper has this."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from vst_jax.concepts import tagger
from vst_jax.config import OccasionConfig
from vst_jax.formats.parts import Part

PROMPTS = ("a photo from {}.", "{}")  # An occasion's vector is the mean of SigLIP's embeddings of these.


@dataclasses.dataclass(frozen=True)
class Occasions:
    """The occasions that a writer has learned to tell. It reads one in the place of a user's note."""

    names: list[str]
    vectors: Float[np.ndarray, "occasions width"]  # SigLIP's text embeddings, centred.
    counts: Int[np.ndarray, " occasions"]  # The number of training stories of each.

    def guess(self, siglip: Float[np.ndarray, "photos width"], config: OccasionConfig) -> str:
        """Returns the occasion that some photos fit best, or "" if none stands out.

        Args:
            siglip: The photos' centred SigLIP features.
            config: How far to favour common occasions, and how sure to be.
        """
        if not (self.names and len(siglip)):
            return ""
        [fits] = tagger.standard_cosines(siglip.mean(axis=0, keepdims=True), self.vectors)
        best = int(np.argmax(fits + config.prior * np.log(self.counts)))
        return self.names[best] if fits[best] >= config.min_fit else ""

    def to_part(self) -> Part:
        """Returns the occasions in their stored form."""
        return Part({"vectors": self.vectors, "counts": self.counts}, self.names)

    @classmethod
    def of(cls, parts: Mapping[str, Part]) -> Self:
        """Returns the occasions among a model's parts. Most models have none, and so never find one."""
        if "occasions" not in parts:
            return cls([], np.zeros((0, 0), np.float32), np.zeros(0, np.int32))
        return cls(parts["occasions"].words, **parts["occasions"].arrays)
