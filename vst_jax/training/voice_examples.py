"""Turns Image-Chat's utterances into examples in the form of stories, from which a writer learns its voices."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vst_jax.concepts import tagger
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import WINDOW, DataConfig, Recipe
from vst_jax.parallel.padding import padded
from vst_jax.personas.allow_list import ALLOWED
from vst_jax.personas.table import PRESETS, VOICE_PRESETS, Personas, Traits
from vst_jax.text import prose, safety
from vst_jax.text.lemmas import concept_ids
from vst_jax.types.examples import Example, Utterance
from vst_jax.types.options import NO_PERSONA
from vst_jax.types.windows import Role, Window
from vst_jax.writers.voices import VoicedWriterConfig

_WORD_COUNTS = range(3, 25)  # An utterance is used only if it has this many words.
_CONCEPTS = 2  # This many of the things that an utterance names are given as its concepts.


class _Line(NamedTuple):
    """An utterance that is fit to learn from."""

    text: str
    things: list[int]  # The visible things that it names.
    photo_things: set[int]  # Those that any utterance about the same photo names.


def voices_of(traits: Traits) -> Personas:
    """Returns a voice for each of the paper's five personas that the data has, and then each trait by itself."""
    presets = {name: VOICE_PRESETS[name] for name, group in PRESETS.items() if set(group) & set(traits.names)}
    return Personas.from_groups(presets | {name: [name] for name in traits.names if name not in presets}, traits)


def voice_examples(
    recipe: Recipe,
    config: VoicedWriterConfig,
    lexicon: Lexicon,
    voices: Personas,
    utterances: Sequence[Utterance],
    with_features: bool = True,
) -> list[Example]:
    """Returns examples that each hold five utterances in one voice. A preset's utterances come several times.

    No photo is needed: the things that a dialogue names stand for its photo. Only those are given as concepts, so
    that the rest of the wording has to come from the voice. An utterance of a trait that is not on the allow-list is
    never read, even where the trait is part of a preset.

    Args:
        recipe: It gives the seed and the data's settings.
        config: The writer's settings.
        lexicon: The model's lexicon.
        voices: The table whose rows the examples name.
        utterances: Image-Chat's training utterances.
        with_features: Let the things' embeddings stand for a photo's features, which they can only among SigLIP's.
    """
    rng = np.random.default_rng(recipe.seed)
    lines_by_trait = _lines_by_trait(utterances, lexicon, recipe.data)
    examples = []
    for voice, (name, traits) in enumerate(zip(voices.names, voices.traits, strict=True)):
        lines = [line for trait in traits for line in lines_by_trait[trait]]
        count = min(config.preset_examples, len(lines)) if name in PRESETS else len(lines) // WINDOW
        order = np.concatenate([rng.permutation(len(lines)) for _ in range(WINDOW)])[: count * WINDOW]
        for indices in order.reshape(-1, WINDOW):
            persona = NO_PERSONA if rng.random() < config.unvoiced else voice
            examples.append(_example([lines[index] for index in indices], persona, lexicon, recipe.data, with_features))
    return examples


def _lines_by_trait(utterances: Sequence[Utterance], lexicon: Lexicon, config: DataConfig) -> dict[str, list[_Line]]:
    is_visible = lexicon.visible(config)
    things_by_photo: dict[str, set[int]] = collections.defaultdict(set)
    lines = collections.defaultdict(list)
    for utterance in utterances:
        if utterance.trait not in ALLOWED:
            continue
        text = utterance.text
        things = [concept for concept in concept_ids(text, lexicon.ids) if is_visible[concept]]
        photo_things = things_by_photo[utterance.image]
        photo_things.update(things)
        if len(text.split()) in _WORD_COUNTS and text.isascii() and not text.isupper() and not safety.offends(text):
            lines[utterance.trait].append(_Line(prose.finish(text), things, photo_things))
    return lines


def _example(lines: list[_Line], persona: int, lexicon: Lexicon, config: DataConfig, with_features: bool) -> Example:
    embeddings = tagger.unit(np.stack([lexicon.embeddings[sorted(line.photo_things)].sum(axis=0) for line in lines]))
    concepts = padded([line.things[:_CONCEPTS] for line in lines], config.candidates)
    window = Window(
        features=embeddings if with_features else np.zeros((WINDOW, len(lexicon.photo_centre)), np.float32),
        roles=np.full(WINDOW, Role.CHAT, np.int32),
        tags=np.where(embeddings.any(axis=1, keepdims=True), lexicon.tag(embeddings, config), -1),
        candidates=concepts,
        ties=np.zeros(concepts.shape, np.float32),
    )
    return Example(
        story_id="",
        album_id="",
        photo_ids=[""] * WINDOW,
        is_caption=np.ones(WINDOW, bool),
        window=window,
        passages=[line.text for line in lines],
        tokenised=[""] * WINDOW,
        gold=concepts >= 0,
        planned=np.zeros((WINDOW, 0), np.int32),
        persona=persona,
    )
