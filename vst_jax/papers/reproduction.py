"""`vst reproduce`, which trains and scores every system of a paper. Running it again resumes."""

import dataclasses
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vst_jax.backbones import hub
from vst_jax.config import ClassifierConfig, Recipe, Schedule
from vst_jax.config.components import TrainedConfig
from vst_jax.config.settings import portable
from vst_jax.data.corpus import Sources
from vst_jax.data.dataset import Prepared
from vst_jax.data.prepare import prepare
from vst_jax.evaluation import layouts, protocols
from vst_jax.evaluation.layouts import Told
from vst_jax.formats.manifests import FORMAT_VERSION
from vst_jax.generation import generate_file
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import local_devices
from vst_jax.pipeline import Pipeline
from vst_jax.selectors.c_attn import CAttnConfig
from vst_jax.storage import outputs
from vst_jax.storage.files import PathLike, absolute, read_json
from vst_jax.training.train import train

Scores = dict[str, Any]  # What `protocols.evaluate` gives.


def reproduce(
    recipes: Mapping[str, Recipe], sources: Sources, workdir: PathLike, split: str = "test", overwrite: bool = False
) -> dict[str, Scores]:
    """Returns each system's scores, and under "gold" those of people's stories for the same albums.

    Every host of a cluster calls this, with a workdir that they all see.

    Args:
        recipes: The systems by their names. All are trained on the first one's data.
        sources: The files that the data is prepared from.
        workdir: The folder for the data, and for a run of each system.
        split: The split to score.
        overwrite: Also replace files that vst_jax did not write.
    """
    root = absolute(workdir)
    first = next(iter(recipes.values()))
    for base in {recipe.writer.base_model() for recipe in recipes.values()} - {""}:
        hub.locate(base, "tokenizer.json")  # A missing base model is found now, and not after days of other systems.
    references = layouts.read(sources.vist or "", split)
    # This is quick when it is repeated, since embeddings are cached.
    prepared = prepare(first.data, sources, root / "data", first.parallel, overwrite)
    trained: dict[str, Path] = {}
    scores: dict[str, Scores] = {}
    for number, (name, recipe) in enumerate(recipes.items(), 1):
        logging.getLogger(__name__).info("%s (%d of %d)", name, number, len(recipes))
        sharing = share_parts(recipe, root / name / "model", trained)
        scores[name] = _train_and_score(sharing, prepared, references, root / name, split, overwrite)

    albums = {example.album_id for example in prepared.split(split)}
    by_people = [story for story in references if story.album_id in albums]
    return scores | {"gold": protocols.evaluate(by_people, by_people, with_meteor=False)}


def _train_and_score(
    recipe: Recipe, prepared: Prepared, references: Sequence[Told], workdir: Path, split: str, overwrite: bool
) -> Scores:
    """Returns a system's scores, which are kept in its workdir with all that they were made from."""
    predictions = workdir / f"{split}.jsonl"
    score_file = workdir / f"{split}.scores.json"
    made_from = [dataclasses.asdict(portable(recipe)), prepared.fingerprint, prepared.inputs, prepared.report]
    inputs = json.loads(json.dumps(made_from))
    stored: Scores = hosts.from_leader(lambda: read_json(score_file) if score_file.exists() else {})
    # In a workdir of format version 1 neither file has a checksum, and the scores name no version.
    may_replace = overwrite or ("inputs" in stored and "format_version" not in stored)
    is_stale = stored.get("inputs") != inputs
    if is_stale:
        model = train(recipe, prepared.folder.parent, workdir, overwrite=overwrite)
        pipeline = Pipeline.load(model, local_devices(recipe.parallel))
        generate_file(pipeline, prepared, split, predictions, overwrite=may_replace)

    def score() -> Scores:
        if is_stale or stored["meteor"] is None:  # Java may have been installed since.
            with outputs.text_file(score_file, may_replace) as write:
                scores = protocols.evaluate(layouts.read(predictions), references)
                write(json.dumps({"format_version": FORMAT_VERSION, "inputs": inputs} | scores, indent=1))
        return read_json(score_file)

    return hosts.from_leader(score)


def share_parts(recipe: Recipe, model: Path, trained: dict[str, Path]) -> Recipe:
    """Returns a recipe that reuses each part that an earlier system has trained alike.

    Args:
        recipe: The next system's recipe.
        model: The folder that its model will be in.
        trained: The file of each part so far, by the text of its settings. This adds the parts that it must train.
    """
    parts = {"selector": recipe.selector, "writer": recipe.writer}
    trainable: dict[str, TrainedConfig | ClassifierConfig] = {
        name: config for name, config in parts.items() if isinstance(config, TrainedConfig)
    }
    if recipe.classifier.personas != "none":
        trainable["classifier"] = recipe.classifier
    reused: dict[str, Any] = {}
    for name, config in trainable.items():
        earlier = trained.get(repr(config))
        if isinstance(config, CAttnConfig):
            ks_writer = dataclasses.replace(config.as_writer(), schedule=recipe.writer.schedule)
            earlier = trained.get(repr(ks_writer), earlier)
        if earlier:
            reused[name] = _starting_from(config, earlier)
        else:
            trained[repr(config)] = model / f"{name}.safetensors"
    return dataclasses.replace(recipe, **reused)


def _starting_from[Config: TrainedConfig | ClassifierConfig](config: Config, part: Path) -> Config:
    """Returns settings that take a part's parameters as they are, by skipping every stage."""
    changes: dict[str, Any] = {
        name: dataclasses.replace(value, epochs=0.0)
        for name, value in vars(config).items()
        if isinstance(value, Schedule)
    }
    return dataclasses.replace(config, start_from=str(part), **changes)
