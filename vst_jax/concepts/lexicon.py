"""The concept vocabulary, with all that the training split taught about its words."""

import collections
import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from vst_jax.concepts import tagger
from vst_jax.concepts.graph import ConceptGraph
from vst_jax.config import DataConfig
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import Part
from vst_jax.text import prose, safety


@dataclasses.dataclass(frozen=True)
class Lexicon:
    words: list[str]
    embeddings: Float[np.ndarray, "words width"]  # SigLIP's, centred.
    story_counts: Int[np.ndarray, " words"]  # Training passages that use the word.
    tag_counts: Int[np.ndarray, " words"]  # Training photos whose captions use it; zero if it is no tag.
    photo_centre: Float[np.ndarray, " features"]  # The mean photo, to the backbone.
    siglip_centre: Float[np.ndarray, " width"]  # And to SigLIP, which tags it.
    graph: ConceptGraph
    tag_vectors: Float[np.ndarray, "tags width"]  # What each word with a tag count looks like.
    forms: dict[str, int]  # Every word that is known, with its concept's id or -1.

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def decode(self, ids: Iterable[int]) -> list[str]:
        """The words for a row of ids, without its padding."""
        return [self.words[index] for index in ids if index >= 0]

    @functools.cached_property
    def _forms_of(self) -> dict[int, list[str]]:
        forms = collections.defaultdict(list)
        for form, concept in self.forms.items():
            forms[concept].append(form)
        return dict(forms)

    def all_forms(self, word: str) -> list[str]:
        """The known forms of a word's concept, or just the word if it has none."""
        return self._forms_of[concept] if (concept := self.forms.get(word, -1)) >= 0 else [word]

    def concepts_of(self, text: str) -> list[int]:
        """The ids for those of a text's words that are known forms of a concept."""
        words = re.findall(r"\[\w+\]|[a-z]+", text.lower())  # VIST's "[male]" is not the word "male".
        return [concept for word in words if (concept := self.forms.get(word, -1)) >= 0]

    @functools.cached_property
    def rarities(self) -> Float[np.ndarray, " words"]:
        """From near 0 for the commonest story word to 1 for one that no story uses."""
        return 1 - np.log1p(self.story_counts) / np.log(2 * self.story_counts.max() + 2)

    def rarity(self, word: str) -> float:
        """That of its concept. A word with none has a little, unless it is a function word."""
        concept = self.forms.get(word, -1)
        return float(self.rarities[concept]) if concept >= 0 else 0.1 * (word not in prose.FUNCTION_WORDS)

    @functools.cached_property
    def visible(self) -> Bool[np.ndarray, " words"]:
        """The words for what can be seen: captions use them much more than stories do."""
        return (self.tag_counts > 0) & (self.tag_counts >= 2.5 * self.story_counts)

    @functools.cached_property
    def unsaid(self) -> list[int]:
        """The ids of the concepts that no story may use."""
        return sorted(self.ids[word] for word in safety.WORDS if word in self.ids)

    def tag(
        self, features: np.ndarray, config: DataConfig, excluded: Sequence[int] = ()
    ) -> Int[np.ndarray, "photos tags"]:
        """Returns the best tags of each photo, without the `excluded` ones and those that no story may use."""
        excluded = [*excluded, *self.unsaid]
        return tagger.tag(features, self.tag_vectors, self.tag_counts, config.tag_prior, config.tags, excluded)

    def candidates(
        self, tags: Int[np.ndarray, "photos tags"], config: DataConfig, excluded: Sequence[str] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the graph's candidates and their ties, without the `excluded` and those that no story may use."""
        return self.graph.candidates(tags, config, [*(self.forms.get(word, -1) for word in excluded), *self.unsaid])

    def fits(self, features: Float[np.ndarray, "photos width"]) -> Float[np.ndarray, "photos words"]:
        """How well each centred SigLIP feature shows each tag; zero for the other words."""
        fits = np.zeros((len(features), len(self.words)), np.float32)
        fits[:, self.tag_counts > 0] = tagger.standard_cosines(features, self.tag_vectors)
        return fits

    def check_features(self, features: Float[np.ndarray, "photos features"]) -> None:
        if features.shape[1:] != self.photo_centre.shape:
            raise UserError("this story's features come from another backbone than this model's")

    def to_part(self) -> Part:
        """Its words are the concepts, and then the other known words."""
        arrays = dataclasses.asdict(self)
        others = {word: concept for word, concept in arrays.pop("forms").items() if word not in self.ids}
        words = [*arrays.pop("words"), *others]
        # Only their directions count, so a byte for each number is enough.
        peaks = np.abs(self.tag_vectors).max(axis=1, keepdims=True)
        arrays["tag_vectors"] = (127 * self.tag_vectors / peaks).round().astype(np.int8)
        return Part(arrays | {"form_ids": np.array(list(others.values()), np.int32)}, words)

    @classmethod
    def from_part(cls, part: Part) -> Self:
        arrays, count = part.arrays | {"graph": ConceptGraph(**part.arrays["graph"])}, len(part.arrays["embeddings"])
        forms = dict(zip(part.words, [*range(count), *arrays.pop("form_ids").tolist()], strict=True))
        arrays["tag_vectors"] = tagger.unit(arrays["tag_vectors"].astype(np.float32))
        return cls(words=part.words[:count], forms=forms, **arrays)
