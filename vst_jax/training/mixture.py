"""What a writer learns from: the stories, with the trained selector's plans, and Image-Chat's utterances in voices."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from vst_jax.concepts import tagger
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import WINDOW, Recipe
from vst_jax.data import batches
from vst_jax.data.batches import CHAT, Example
from vst_jax.parallel import hosts
from vst_jax.parallel.padding import padded
from vst_jax.personas.allow_list import ALLOWED
from vst_jax.personas.table import PRESETS, VOICE_PRESETS, Personas, Traits
from vst_jax.selectors import Selector
from vst_jax.text import prose, safety
from vst_jax.text.lemmas import concepts_in
from vst_jax.types.trees import PyTree

_PLANNED = 8  # Concepts a photo.
_BATCH = 32  # Stories planned at a time.
_FIELDS = ("features", "photo_mask", "roles", "tags", "candidates", "gold", "passages", "sentences", "story_id")
_UNVOICED = 0.15  # Share of the utterances that are shown without their voice, as the stories are.
_WORDS = range(3, 25)  # Of an utterance that is used.


class Lessons(Sequence[Example]):
    """The `chats`, after the stories, which come `repeats` times, each with its `planned` concepts and no `persona`."""

    def __init__(
        self, stories: Sequence[Example], planned: np.ndarray | None, chats: Sequence[Example] = (), repeats: int = 1
    ) -> None:
        self._stories, self._planned, self._chats, self._told = stories, planned, chats, repeats * len(stories)

    def __len__(self) -> int:
        return self._told + len(self._chats)

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if index >= self._told:
            return self._chats[index - self._told]
        index %= len(self._stories)
        story = self._stories[index]
        planned = np.full((WINDOW, _PLANNED), -1) if self._planned is None else self._planned[index]
        example = {name: story[name] for name in _FIELDS} | {"planned": planned}
        # Only among voiced utterances: a writer of the persona paper assigns each story a persona of its own.
        return example | {"persona": np.array(-1, np.int32)} if self._chats else example


def planned_concepts(selector: Selector, params: PyTree, stories: Sequence[Example]) -> np.ndarray:
    """The trained selector's plan for each story, as word ids. Each host plans its share."""
    weights, ids = selector.planning_weights(params), selector.lexicon.ids
    own, plans = hosts.own_share(range(len(stories))), []
    for start in tqdm(range(0, len(own), _BATCH), "planning", unit=" batches"):
        places = list(own[start : start + _BATCH])
        for plan in selector.plans(weights, batches.collate([stories[index] for index in places]), places):
            rows = [[ids[word] for word in words] for words in plan.concepts]
            plans.append(padded(rows + [[]] * (WINDOW - len(rows)), _PLANNED))
    shares = hosts.gather(np.array(plans).reshape(-1, WINDOW, _PLANNED))
    planned = np.zeros((len(stories), WINDOW, _PLANNED), np.int32)
    for host, share in enumerate(shares):
        planned[host :: len(shares)] = share
    return planned


def voices(traits: Traits) -> Personas:
    """Returns a voice for each of the paper's five personas that the data has, and then each trait by itself."""
    presets = {name: VOICE_PRESETS[name] for name, own in PRESETS.items() if set(own) & set(traits.names)}
    return Personas.of(presets | {name: [name] for name in traits.names if name not in presets}, traits)


def chats(
    recipe: Recipe, lexicon: Lexicon, personas: Personas, utterances: Sequence[Example], with_features: bool = True
) -> list[Example]:
    """Utterances in one voice, five at a time, in the form of stories. A preset's are shown several times.

    No photo is needed: the things that a dialogue names stand for its photo. Only those are given as concepts, so
    that the rest of the wording has to come from the voice. An utterance of a trait that is not on the allow-list is
    never read, even where the trait is part of a preset. Those things' embeddings can pass for a photo's only among
    SigLIP's features; for others, turn `with_features` off.
    """
    random = np.random.default_rng(recipe.seed)
    things, by_trait = collections.defaultdict(set), collections.defaultdict(list)
    for utterance in utterances:
        if utterance["trait"] not in ALLOWED:
            continue
        text = utterance["text"]
        named = [word for word in map(lexicon.ids.get, concepts_in(text)) if word is not None and lexicon.visible[word]]
        things[utterance["image"]].update(named)
        if len(text.split()) in _WORDS and text.isascii() and not text.isupper() and not safety.offends(text):
            by_trait[utterance["trait"]].append((prose.finish(text), named, utterance["image"]))

    def example(rows: list[Any], persona: int) -> Example:
        features = tagger.unit(np.stack([lexicon.embeddings[sorted(things[image])].sum(axis=0) for *_, image in rows]))
        named = padded([words[:2] for _, words, _ in rows], recipe.data.candidates)
        return {
            "features": features if with_features else np.zeros((WINDOW, len(lexicon.photo_centre)), np.float32),
            "photo_mask": np.ones(WINDOW, bool),
            "roles": np.full(WINDOW, CHAT, np.int32),
            "tags": np.where(features.any(axis=1, keepdims=True), lexicon.tag(features, recipe.data), -1),
            "candidates": named,
            "gold": named >= 0,
            "passages": [text for text, *_ in rows],
            "sentences": [],
            "story_id": "",
            "planned": np.full((WINDOW, _PLANNED), -1),
            "persona": np.array(-1 if random.random() < _UNVOICED else persona, np.int32),
        }

    examples, config = [], recipe.writer
    for persona, (name, traits) in enumerate(zip(personas.names, personas.traits, strict=True)):
        pool = [row for trait in traits for row in by_trait[trait]]
        count = min(config.preset_lessons, len(pool)) if name in PRESETS else len(pool) // WINDOW
        order = np.concatenate([random.permutation(len(pool)) for _ in range(WINDOW)])[: count * WINDOW]
        examples += [example([pool[index] for index in row], persona) for row in order.reshape(-1, WINDOW)]
    return examples
