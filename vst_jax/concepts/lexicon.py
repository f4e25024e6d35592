"""The concept vocabulary, with all that the training split taught about its words."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int

from vst_jax.concepts import tagger
from vst_jax.concepts.graph import ConceptGraph
from vst_jax.config import DataConfig
from vst_jax.errors import UserError
from vst_jax.formats.parts import Part
from vst_jax.text import prose, safety, tokenizer
from vst_jax.types.windows import Window


@dataclasses.dataclass(frozen=True)
class Lexicon:
    """A model's concepts, each a lemma whose id is its place in `words`, with their embeddings, counts and graph."""

    words: list[str]
    embeddings: Float[np.ndarray, "words width"]  # SigLIP's text embeddings, centred.
    story_counts: Int[np.ndarray, " words"]  # The number of training passages that use each word.
    tag_counts: Int[np.ndarray, " words"]  # The number of training photos whose captions use it, or zero for no tag.
    photo_centre: Float[np.ndarray, " features"]  # The backbone's mean feature.
    siglip_centre: Float[np.ndarray, " siglip_width"]  # SigLIP's mean feature. It is empty if tags came from a file.
    graph: ConceptGraph
    tag_vectors: Float[np.ndarray, "tags width"]  # What each word with a tag count looks like.
    forms: dict[str, int]  # Every known word, such as "dogs", with its concept's id or -1.

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        """The id of each concept."""
        return {word: index for index, word in enumerate(self.words)}

    def decode(self, ids: Iterable[int]) -> list[str]:
        """Returns the words for a row of ids, without its padding."""
        return [self.words[index] for index in ids if index >= 0]

    def decode_rows(self, rows: Iterable[Iterable[int]]) -> list[list[str]]:
        """Returns the words for each of several rows of ids, such as a window's tags."""
        return [self.decode(row) for row in rows]

    def concept_id(self, word: str) -> int:
        """Returns the id of the concept that a lower-case word is a form of, or -1."""
        return self.forms.get(word, -1)

    @functools.cached_property
    def _forms_by_concept(self) -> dict[int, list[str]]:
        forms = collections.defaultdict(list)
        for form, concept in self.forms.items():
            forms[concept].append(form)
        return dict(forms)

    def all_forms(self, word: str) -> list[str]:
        """Returns the known forms of a word's concept, or just the word if it has no concept."""
        concept = self.concept_id(word)
        return self._forms_by_concept[concept] if concept >= 0 else [word]

    def concepts_of(self, text: str) -> list[int]:
        """Returns the concept's id for each word of a text that has one, in order."""
        return [concept for concept in map(self.concept_id, tokenizer.words(text)) if concept >= 0]

    @functools.cached_property
    def rarities(self) -> Float[np.ndarray, " words"]:
        """Each concept's rarity, from near 0 for the commonest story word to 1 for one that no story uses."""
        return 1 - np.log1p(self.story_counts) / np.log(2 * self.story_counts.max() + 2)

    def rarity(self, word: str, config: DataConfig) -> float:
        """Returns the rarity of any word. One with no concept has a little, unless it is a function word."""
        concept = self.concept_id(word)
        if concept >= 0:
            return float(self.rarities[concept])
        return 0.0 if word in prose.FUNCTION_WORDS else config.other_word_rarity

    def visible(self, config: DataConfig) -> Bool[np.ndarray, " words"]:
        """Marks the words for things that can be seen, which captions use much more than stories do."""
        return (self.tag_counts > 0) & (self.tag_counts >= config.visible_ratio * self.story_counts)

    @functools.cached_property
    def forbidden_ids(self) -> list[int]:
        """The ids of the concepts that no story may use."""
        return sorted(self.ids[word] for word in safety.WORDS if word in self.ids)

    def _banned_ids(self, excluded: Sequence[str]) -> list[int]:
        return [*map(self.concept_id, excluded), *self.forbidden_ids]

    def tag(
        self, features: Float[np.ndarray, "photos width"], config: DataConfig, excluded: Sequence[str] = ()
    ) -> Int[np.ndarray, "photos tags"]:
        """Returns each photo's best tags, without the `excluded` words and those that no story may use."""
        banned = self._banned_ids(excluded)
        return tagger.tag(features, self.tag_vectors, self.tag_counts, config.tag_prior, config.tags, banned)

    def caption_tags(self, caption: str, fit: Float[np.ndarray, " words"], excluded: Sequence[str] = ()) -> list[int]:
        """Returns the words of a caption that may be tags, first those that the photo fits best."""
        words = {word for word in self.concepts_of(caption) if self.tag_counts[word]} - set(self._banned_ids(excluded))
        return sorted(words, key=lambda word: (-fit[word], word))

    def window(
        self,
        features: Float[np.ndarray, "photos features"],
        roles: Sequence[int],
        tags: Int[np.ndarray, "photos tags"],
        config: DataConfig,
        excluded: Sequence[str] = (),
    ) -> Window:
        """Builds a window whose candidates leave out the `excluded` words and those that no story may use."""
        self.check_features(features)
        return self.graph.window(features, roles, tags, config, self._banned_ids(excluded))

    def fits(self, features: Float[np.ndarray, "photos width"]) -> Float[np.ndarray, "photos words"]:
        """Returns how well each centred SigLIP feature shows each tag, and zero for the other words."""
        fits = np.zeros((len(features), len(self.words)), np.float32)
        fits[:, self.tag_counts > 0] = tagger.standard_cosines(features, self.tag_vectors)
        return fits

    def check_features(self, features: Float[np.ndarray, "photos features"]) -> None:
        """Refuses features of another width than those that this lexicon was learned with."""
        if features.shape[1:] != self.photo_centre.shape:
            raise UserError("this story's features come from another backbone than this model's")

    def to_part(self) -> Part:
        """Returns the lexicon in its stored form, whose words are the concepts and then the other known forms."""
        other_forms = {word: concept for word, concept in self.forms.items() if word not in self.ids}
        # Only the directions of the tag vectors count, so a byte for each number is enough.
        peaks = np.abs(self.tag_vectors).max(axis=1, keepdims=True)
        arrays = {
            "embeddings": self.embeddings,
            "story_counts": self.story_counts,
            "tag_counts": self.tag_counts,
            "photo_centre": self.photo_centre,
            "siglip_centre": self.siglip_centre,
            "graph": dataclasses.asdict(self.graph),
            "tag_vectors": (127 * self.tag_vectors / peaks).round().astype(np.int8),
            "form_ids": np.array(list(other_forms.values()), np.int32),
        }
        return Part(arrays, [*self.words, *other_forms])

    @classmethod
    def from_part(cls, part: Part) -> Self:
        """Returns the lexicon that `to_part` stored."""
        arrays = dict(part.arrays)
        count = len(arrays["embeddings"])
        concept_ids = [*range(count), *arrays.pop("form_ids").tolist()]
        arrays["graph"] = ConceptGraph(**arrays["graph"])
        arrays["tag_vectors"] = tagger.unit(arrays["tag_vectors"].astype(np.float32))
        return cls(words=part.words[:count], forms=dict(zip(part.words, concept_ids, strict=True)), **arrays)
