"""`vst train`: every stage of a recipe, and then its model folder."""

from pathlib import Path

import jax
import numpy as np

from vst_jax import parallel
from vst_jax.component import Component
from vst_jax.config import Recipe, differences
from vst_jax.data import batches
from vst_jax.data.dataset import Prepared
from vst_jax.errors import UserError
from vst_jax.files import PathLike
from vst_jax.model_folder import ModelFolder, Part
from vst_jax.pipeline import component_classes
from vst_jax.training import smoke
from vst_jax.training.loop import train_stage
from vst_jax.training.workdir import Workdir, open_workdir


def train(recipe: Recipe, data: PathLike | None, workdir: PathLike) -> Path:
    """Returns the model folder. Running it again goes on from the last checkpoint."""
    recipe.check()
    selector_class, writer_class = component_classes(recipe)
    if data is None and not recipe.generated_corpus:
        raise UserError("--data is needed: the folder that `vst prepare` wrote")
    parallel.cache_compilations()
    with open_workdir(workdir) as run:
        data = data or run.path / "data"
        if recipe.generated_corpus:
            recipe = smoke.prepare(recipe, data)
        prepared = Prepared.open(data)
        if changed := differences(prepared.config, recipe.data, "config.data"):
            raise UserError(f"{data}: was prepared for another recipe ({changed}); run `vst prepare` with this one")

        albums, pending = set(prepared.trained_albums), {}
        for name, kind in (("selector", selector_class), ("writer", writer_class)):
            start, start_from = None, getattr(recipe, name).start_from
            if start_from:
                start, earlier_albums = _earlier(Path(start_from), prepared)
                albums |= set(earlier_albums)
            component = kind(recipe, prepared.lexicon, recipe.dtype)
            component.words = start.words if start else component.learn_words(prepared.split("train"))
            pending[name] = component, _first_params(component, prepared, start, start_from)
        # Claimed only now, so that a mistake in the recipe does not tie the workdir to it.
        run.claim(recipe, prepared.fingerprint)

        parts = {"lexicon": prepared.lexicon.to_part()}
        for name, (component, params) in pending.items():
            parts[name] = Part(_fit(component, params, prepared, run), component.words)
        ModelFolder(recipe, sorted(albums), prepared.takes_photos, parts).save(run.model)
        return run.model


def _earlier(path: Path, prepared: Prepared) -> tuple[Part, list[str]]:
    """A part of another model, and the albums that model has seen."""
    model = ModelFolder.load(path.parent)
    if path.stem not in model.parts:
        raise UserError(f"start_from {path}: must be the selector.safetensors or writer.safetensors of a model folder")
    if changed := differences(model.recipe.data, prepared.config, "config.data"):
        raise UserError(f"start_from {path}: was trained on data of another recipe ({changed})")
    return model.parts[path.stem], model.trained_albums


def _first_params(component: Component, prepared: Prepared, start: Part | None, start_from: str) -> parallel.Tree:
    if not component.stages():
        return {}
    example = component.inputs(batches.collate([prepared.split("train")[0]]), np.random.default_rng(0), None)
    params = component.init(jax.random.key(component.recipe.seed), example)
    if start is None:
        return params
    if jax.tree.map(np.shape, start.arrays) != jax.tree.map(np.shape, params):
        raise UserError(f"start_from {start_from}: its parameters do not have the shapes that this recipe gives")
    return jax.device_put(start.arrays)


def _fit(component: Component, params: parallel.Tree, prepared: Prepared, run: Workdir) -> parallel.Tree:
    validation = prepared.split("val") if prepared.has("val") else []
    for stage in component.stages():
        if stage.schedule.epochs:
            params = train_stage(component, stage, params, prepared.split("train"), validation, run)
    return params
