"""All that happens before a run's first step: checking the recipe against the data, and building its components."""

import dataclasses
import json

import jax
import numpy as np

from vst_jax.backbones import weights
from vst_jax.components import Component, Environment, Stage
from vst_jax.config import Recipe
from vst_jax.config.components import TrainedConfig
from vst_jax.config.data import feature_differences
from vst_jax.config.settings import differences, parse
from vst_jax.data.dataset import Prepared
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.formats.parts import Part
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import Devices
from vst_jax.personas import story_voices
from vst_jax.personas.table import Personas
from vst_jax.selectors.base import AnySelector, make_selector
from vst_jax.selectors.gat import GatConfig
from vst_jax.storage.files import PathLike, as_path
from vst_jax.training import personas
from vst_jax.training.loop import new_params, random_params
from vst_jax.training.mixture import Mixture
from vst_jax.training.voice_examples import voice_examples, voices_of
from vst_jax.training.workdir import Workdir
from vst_jax.types.examples import Example
from vst_jax.types.trees import Params
from vst_jax.writers.base import AnyWriter, make_writer
from vst_jax.writers.voices import VoicedWriterConfig, voice_settings


def check_agreement(recipe: Recipe, prepared: Prepared, data: PathLike) -> None:
    """Refuses a run whose data is not its recipe's, or whose hosts differ in either.

    Hosts that disagreed would wait for each other for ever, or average unlike gradients.
    """
    own = json.dumps([dataclasses.asdict(recipe), prepared.fingerprint + prepared.inputs])
    settings, fingerprints = zip(*map(json.loads, hosts.gather(own)), strict=True)
    recipes: list[Recipe] = [parse(Recipe, values, "--config") for values in settings]
    for host in range(1, len(recipes)):
        changes = differences(recipes[0], recipes[host], resumables=True)
        if changes:
            raise UserError(f"host {host} has another recipe than host 0 ({changes})")
        if fingerprints[host] != fingerprints[0]:
            raise UserError(f"{data}: is other data on host {host} than on host 0")
    changes = differences(prepared.config, recipe.data, "config.data")
    if changes:
        raise UserError(f"{data}: was prepared for another recipe ({changes}); run `vst prepare` with this one")


def with_node_cosines_settled(recipe: Recipe, prepared: Prepared, workdir: Workdir) -> Recipe:
    """Turns off the nodes' cosines to the photos unless the features are SigLIP's, however wide they are.

    The shapes of the parameters depend on this, so a run keeps the cosines if it continues from one that has them.
    """
    selector = recipe.selector
    if not isinstance(selector, GatConfig) or weights.features_are_siglips(prepared.fingerprints):
        return recipe
    if not (selector.node_features and selector.nodes.cosines):
        return recipe

    def continues_with_cosines() -> bool:
        earlier = workdir.began_with()
        if earlier is None and selector.start_from:
            earlier = ModelFolder.load(as_path(selector.start_from).parent).recipe
        return earlier is not None and isinstance(earlier.selector, GatConfig) and earlier.selector.nodes.cosines

    nodes = dataclasses.replace(selector.nodes, cosines=hosts.from_leader(continues_with_cosines))
    return dataclasses.replace(recipe, selector=dataclasses.replace(selector, nodes=nodes))


class Setup:
    """A recipe's components with their first parameters. Building it finds every mistake that can be found early."""

    def __init__(self, recipe: Recipe, prepared: Prepared, devices: Devices) -> None:
        self._recipe = recipe
        self._prepared = prepared
        self._devices = devices
        self.parts = prepared.carried_parts()  # Training adds the others, and the components see them.
        self.trained_albums = set(prepared.trained_albums)  # Those of any model that it starts from are added.
        self.voice_examples: list[Example] = []
        self.story_repeats = 1

        voices = voice_settings(recipe.writer)
        if voices:
            self._add_voices(voices)
        if recipe.classifier.personas != "none":
            self._check_classifier()
        environment = Environment(recipe, prepared.lexicon, recipe.dtype, parts=self.parts)
        self.selector: AnySelector = make_selector(environment)
        self.selector_params = self._start(self.selector)
        self.writer: AnyWriter = make_writer(environment)
        self.writer_params = self._start(self.writer)

    def _add_voices(self, config: VoicedWriterConfig) -> None:
        prepared = self._prepared
        if config.start_from:
            earlier, _ = self._earlier(config.start_from)
            if not voice_settings(earlier.recipe.writer):
                raise UserError(f"start_from {config.start_from}: has no voices; give --config.writer.voices=false")
            self.parts["personas"] = earlier.parts["personas"]
        elif self._recipe.data.written:
            self.parts["personas"] = story_voices.table(self._recipe.data.voices).to_part()
        else:
            self.parts["personas"] = voices_of(prepared.traits).to_part()
        if prepared.has("train", "utterances"):
            self.voice_examples = voice_examples(
                self._recipe,
                config,
                prepared.lexicon,
                Personas.from_part(self.parts["personas"]),
                prepared.utterances("train"),
                with_features=weights.features_are_siglips(prepared.fingerprints),
            )
        if self.voice_examples:
            self.story_repeats = config.story_repeats

    def _check_classifier(self) -> None:
        config = self._recipe.classifier
        personas.check_data(self._recipe, self._prepared)
        self._check_batch_size(Stage("classifier", config.schedule))
        if config.start_from:
            earlier, _ = self._earlier(config.start_from)
            self.parts.update(personas.reused_parts(self._recipe, earlier))

    def _start[Config, Inputs, Constants](self, component: Component[Config, Example, Inputs, Constants]) -> Params:
        """Gives a component its vocabulary, and returns its first parameters: new ones, or another model's."""
        for stage in component.stages():
            self._check_batch_size(stage)
        stories = self._prepared.split("train")
        examples = Mixture(stories, voice_examples=self.voice_examples)
        start_from = component.config.start_from if isinstance(component.config, TrainedConfig) else ""
        if not start_from:
            component.words = component.learn_words(examples)
            return new_params(component, stories)
        earlier, part = self._earlier(start_from)
        self.trained_albums.update(earlier.trained_albums)
        component.words = component.adopt_words(part.words, examples)
        if jax.tree.map(np.shape, part.arrays) != jax.tree.map(np.shape, random_params(component, stories)):
            raise UserError(f"start_from {start_from}: its parameters do not have the shapes that this recipe gives")
        return part.arrays

    def _earlier(self, start_from: str) -> tuple[ModelFolder, Part]:
        """Returns the model that a `start_from` setting points into, and the part that it names."""
        path = as_path(start_from)
        model = ModelFolder.load(path.parent)
        if path.stem not in model.parts:
            raise UserError(f"start_from {path}: must be a part of a model folder, such as its writer.safetensors")
        changes = feature_differences(model.recipe.data, self._prepared.config)
        if changes:
            raise UserError(f"start_from {path}: was trained on data of another recipe ({changes})")
        return model, model.parts[path.stem]

    def _check_batch_size(self, stage: Stage) -> None:
        schedule = stage.schedule
        multiple = self._devices.count * schedule.microbatches
        if schedule.epochs and schedule.batch_size % multiple:
            raise UserError(
                f"the {stage.name} stage's batch_size, {schedule.batch_size}, does not divide among "
                f"{self._devices.count} devices and {schedule.microbatches} microbatches; "
                f"make it a multiple of {multiple}"
            )
