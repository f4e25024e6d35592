"""`vst train`: every stage of a recipe, and then its model folder."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from vst_jax.backbones import weights
from vst_jax.components.component import Stage
from vst_jax.config import Recipe, feature_differences
from vst_jax.config.settings import anchored, differences, from_dict
from vst_jax.data.batches import Example
from vst_jax.data.dataset import Prepared
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import ModelFolder, Part
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import Devices, all_devices, cache_compilations
from vst_jax.personas.table import Personas
from vst_jax.pipeline import component_classes
from vst_jax.storage.files import PathLike, as_path
from vst_jax.training import mixture, personas, smoke
from vst_jax.training.loop import Run, first_params
from vst_jax.training.mixture import Lessons
from vst_jax.training.workdir import open_workdir
from vst_jax.types.trees import PyTree


def train(
    recipe: Recipe, data: PathLike | None, workdir: PathLike, profile: bool = False, overwrite: bool = False
) -> Path:
    """Returns the model folder. Running it again goes on from the last checkpoint, on any devices.

    Every host of a cluster calls it. `profile` traces a few steps of each stage, for TensorBoard. `overwrite`
    lets it replace files that it did not write.
    """
    recipe = anchored(recipe)
    recipe.check()
    component_classes(recipe)
    if data is None and not recipe.generated_corpus:
        raise UserError("--data is needed: the folder that `vst prepare` wrote")
    with open_run(recipe, workdir, profile) as run:
        folder, data = run.workdir, data or run.workdir.path / "data"
        if recipe.generated_corpus:
            recipe = smoke.prepare(recipe, data, overwrite)
        prepared = hosts.together(lambda: Prepared.open(data))
        _check_agreement(recipe, prepared, data)
        parts = {"lexicon": prepared.lexicon.to_part()}
        albums, pending, chats = hosts.together(lambda: _components(recipe, prepared, run.devices, parts))
        # Claimed only now, so that a mistake in the recipe does not tie the workdir to it.
        hosts.on_leader(lambda: folder.claim(recipe, prepared))

        if recipe.classifier.personas != "none" and "classifier" not in parts:
            parts |= personas.learn(recipe, prepared, run.fit)
        training, validation = prepared.split("train"), prepared.split("val") if prepared.has("val") else []
        (selector, params), (writer, first) = pending["selector"], pending["writer"]
        parts["selector"] = Part(params := run.fit(selector, training, validation, params), selector.words)
        if recipe.writer.planned or recipe.writer.voices:
            plans = [
                mixture.planned_concepts(selector, params, own) if recipe.writer.planned else None
                for own in (training, validation)
            ]
            training = Lessons(training, plans[0], chats, recipe.writer.story_repeats if chats else 1)
            validation = Lessons(validation, plans[1])
        parts["writer"] = Part(run.fit(writer, training, validation, first), writer.words)
        bases = prepared.fingerprints | _writer_base(recipe)
        model = ModelFolder(_as_prepared(recipe, prepared), sorted(albums), prepared.takes_photos, parts, bases)
        hosts.on_leader(lambda: model.save(folder.model, overwrite))
        return folder.model


@contextlib.contextmanager
def open_run(recipe: Recipe, workdir: PathLike, profile: bool = False) -> Iterator[Run]:
    cache_compilations()
    devices = all_devices(recipe.parallel, recipe.shard_state)
    with open_workdir(workdir) as folder, hosts.watching_sigterm() as told_to_stop:
        yield Run(folder, devices, told_to_stop, profile)


def _check_agreement(recipe: Recipe, prepared: Prepared, data: PathLike) -> None:
    """Hosts that disagreed on the recipe would wait for each other for ever, or average unlike gradients."""
    fingerprints = prepared.fingerprint + prepared.inputs
    runs = [json.loads(run) for run in hosts.gather(json.dumps([dataclasses.asdict(recipe), fingerprints]))]
    for host, (settings, fingerprint) in enumerate(runs):
        if changed := differences(from_dict(Recipe, runs[0][0]), from_dict(Recipe, settings), resumables=True):
            raise UserError(f"host {host} has another recipe than host 0 ({changed})")
        if fingerprint != runs[0][1]:
            raise UserError(f"{data}: is other data on host {host} than on host 0")
    if changed := differences(prepared.config, recipe.data, "config.data"):
        raise UserError(f"{data}: was prepared for another recipe ({changed}); run `vst prepare` with this one")


def _components(
    recipe: Recipe, prepared: Prepared, devices: Devices, parts: dict[str, Part]
) -> tuple[set[str], dict[str, tuple[Any, PyTree]], list[Example]]:
    """The albums that the model will have seen, its components with their first parameters, and lessons in voices."""
    albums, pending, chats = set(prepared.trained_albums), {}, []
    if recipe.writer.voices:
        earlier = recipe.writer.start_from and _earlier(recipe.writer.start_from, prepared)[1]
        if earlier and not earlier.recipe.writer.voices:
            raise UserError(f"start_from {recipe.writer.start_from}: has no voices; give --config.writer.voices=false")
        parts["personas"] = earlier.parts["personas"] if earlier else mixture.voices(prepared.traits).to_part()
        if prepared.has("train", "utterances"):
            voices = Personas.from_part(parts["personas"])
            utterances = prepared.split("train", "utterances")
            with_features = weights.features_are_siglips(prepared.fingerprints)
            chats = mixture.chats(recipe, prepared.lexicon, voices, utterances, with_features)
    if recipe.classifier.personas != "none":
        personas.check(recipe, prepared)
        _check_batch(Stage("classifier", recipe.classifier.schedule), devices)
        if recipe.classifier.start_from:
            parts |= personas.reused(recipe, _earlier(recipe.classifier.start_from, prepared)[1])
    for name, kind in zip(("selector", "writer"), component_classes(recipe), strict=True):
        start, start_from = None, getattr(recipe, name).start_from
        if start_from:
            start, model = _earlier(start_from, prepared)
            albums |= set(model.trained_albums)
        component = kind(recipe, prepared.lexicon, recipe.dtype, others=parts)
        for stage in component.stages():
            _check_batch(stage, devices)
        examples = Lessons(prepared.split("train"), None, chats)
        component.words = component.adopt_words(start.words, examples) if start else component.learn_words(examples)
        params = first_params(component, prepared.split("train")) if component.stages() else {}
        if start and jax.tree.map(np.shape, start.arrays) != jax.tree.map(np.shape, params):
            raise UserError(f"start_from {start_from}: its parameters do not have the shapes that this recipe gives")
        pending[name] = component, start.arrays if start else params
    return albums, pending, chats


def _as_prepared(recipe: Recipe, prepared: Prepared) -> Recipe:
    """Names the data's base models by the revisions that made its features."""
    made_with = {role: getattr(prepared.config, role) for role in ("backbone", "siglip", "bert")}
    revisions = {role: name for role, name in made_with.items() if "@" in name and not Path(name).is_absolute()}
    return dataclasses.replace(recipe, data=dataclasses.replace(recipe.data, **revisions))


def _writer_base(recipe: Recipe) -> dict[str, str]:
    """A fully tuned BART holds its own weights."""
    writer = recipe.writer
    return {"writer": weights.fingerprint(writer.base)} if writer.kind == "bart" and writer.lora_rank else {}


def _check_batch(stage: Stage, devices: Devices) -> None:
    size, microbatches = stage.schedule.batch_size, stage.schedule.microbatches
    if stage.schedule.epochs and size % (devices.count * microbatches):
        raise UserError(
            f"the {stage.name} stage's batch_size, {size}, does not divide among {devices.count} devices and "
            f"{microbatches} microbatches; make it a multiple of {devices.count * microbatches}"
        )


def _earlier(given: str, prepared: Prepared) -> tuple[Part, ModelFolder]:
    """A part of another model, and that model."""
    path = as_path(given)
    model = ModelFolder.load(path.parent)
    if path.stem not in model.parts:
        raise UserError(f"start_from {path}: must be a part of a model folder, such as its writer.safetensors")
    if changed := feature_differences(model.recipe.data, prepared.config):
        raise UserError(f"start_from {path}: was trained on data of another recipe ({changed})")
    return model.parts[path.stem], model
