"""`vst train`, which runs every stage of a recipe and then writes its model folder."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

from vst_jax.backbones import weights
from vst_jax.config import Recipe
from vst_jax.config.settings import with_absolute_paths
from vst_jax.data.dataset import Prepared
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.formats.parts import Part
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import all_devices, cache_compilations
from vst_jax.storage.files import PathLike
from vst_jax.training import personas, smoke
from vst_jax.training.loop import Run
from vst_jax.training.mixture import Mixture, plan_stories
from vst_jax.training.refrains import with_refrains_allowed
from vst_jax.training.setup import Setup, check_agreement, with_node_cosines_settled
from vst_jax.training.workdir import open_workdir


def train(
    recipe: Recipe, data: PathLike | None, workdir: PathLike, profile: bool = False, overwrite: bool = False
) -> Path:
    """Trains a recipe's model, and returns its folder. The same call again resumes, on any devices.

    Every host of a cluster calls this.

    Args:
        recipe: What to train.
        data: The folder that `vst prepare` wrote. A recipe with a generated corpus needs none.
        workdir: Where the checkpoints, the metrics and the model go.
        profile: Trace a few steps of each stage, for TensorBoard.
        overwrite: Also replace files that vst_jax did not write.
    """
    recipe = with_absolute_paths(recipe.validated())
    if data is None and not recipe.generated_corpus:
        raise UserError("--data is needed: the folder that `vst prepare` wrote")
    with open_run(recipe, workdir, profile) as run:
        data_folder = data or run.workdir.path / "data"
        if recipe.generated_corpus:
            recipe = smoke.prepare(recipe, data_folder, overwrite)
        prepared = hosts.together(lambda: Prepared.open(data_folder))
        check_agreement(recipe, prepared, data_folder)
        recipe = with_node_cosines_settled(recipe, prepared, run.workdir)
        setup = hosts.together(lambda: Setup(recipe, prepared, run.devices))
        # The workdir is claimed only now, so that a mistake in the recipe does not tie it to that recipe.
        hosts.on_leader(lambda: run.workdir.claim(recipe, prepared))

        _train_parts(recipe, prepared, setup, run)

        recipe = with_refrains_allowed(recipe, prepared.split("train"))
        fingerprints = dict(prepared.fingerprints)
        if recipe.writer.needs_base_weights():
            fingerprints["writer"] = weights.fingerprint(recipe.writer.base_model())
        albums = sorted(setup.trained_albums)
        model = ModelFolder(_with_revisions(recipe, prepared), albums, prepared.takes_photos, setup.parts, fingerprints)
        hosts.on_leader(lambda: model.save(run.workdir.model, overwrite))
        return run.workdir.model


def _train_parts(recipe: Recipe, prepared: Prepared, setup: Setup, run: Run) -> None:
    """Trains any persona classifiers, the selector and the writer in turn, and adds each to `setup.parts`."""
    if recipe.classifier.personas != "none" and "classifier" not in setup.parts:
        setup.parts.update(personas.learn(recipe, prepared, run))

    training = prepared.split("train")
    validation = prepared.split("val") if prepared.has("val") else []
    selector_params = run.fit(setup.selector, training, validation, setup.selector_params)
    setup.parts["selector"] = Part(selector_params, setup.selector.words)

    training_plans = None
    validation_plans = None
    if recipe.writer.planned:
        training_plans = plan_stories(setup.selector, selector_params, training)
        validation_plans = plan_stories(setup.selector, selector_params, validation)
    mixture = Mixture(training, training_plans, setup.voice_examples, setup.story_repeats)
    writer_params = run.fit(setup.writer, mixture, Mixture(validation, validation_plans), setup.writer_params)
    setup.parts["writer"] = Part(writer_params, setup.writer.words)


@contextlib.contextmanager
def open_run(recipe: Recipe, workdir: PathLike, profile: bool = False) -> Iterator[Run]:
    """Takes hold of a workdir and of every host's devices, and watches for SIGTERM."""
    cache_compilations()
    devices = all_devices(recipe.parallel, recipe.shard_state)
    with open_workdir(workdir) as folder, hosts.watching_sigterm() as told_to_stop:
        yield Run(folder, devices, told_to_stop, profile)


def _with_revisions(recipe: Recipe, prepared: Prepared) -> Recipe:
    """Names the data's base models by the revisions that made its features."""
    names = {role: getattr(prepared.config, role) for role in ("backbone", "siglip", "bert")}
    pinned = {role: name for role, name in names.items() if "@" in name and not Path(name).is_absolute()}
    return dataclasses.replace(recipe, data=dataclasses.replace(recipe.data, **pinned))
