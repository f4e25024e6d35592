"""`vst reproduce`: trains and scores every system of a paper. Running it again resumes."""

import dataclasses
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vst_jax.config import Recipe
from vst_jax.config.settings import portable
from vst_jax.data.corpus import Sources
from vst_jax.data.dataset import Prepared
from vst_jax.data.prepare import prepare
from vst_jax.evaluation import layouts, protocols
from vst_jax.generation import generate_file
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import local_devices
from vst_jax.pipeline import Pipeline
from vst_jax.storage import outputs
from vst_jax.storage.files import PathLike, absolute, read_json
from vst_jax.training.train import train
from vst_jax.training.workdir import FORMAT_VERSION

# KS comes before C_Attn, which reads its attention.
SYSTEMS = "ks inet mcsm_rnn ssm_rnn i2c_rnn c_attn_rnn rand_rnn frequency_rnn mcsm_bart image_bart".split()


def reproduce(
    recipes: Mapping[str, Recipe], sources: Sources, workdir: PathLike, split: str = "test", overwrite: bool = False
) -> dict[str, dict[str, Any]]:
    """The scores of each system, and under "gold" the diversity of people's stories for the same albums.

    Every host of a cluster calls it, with a workdir that they all see.
    """
    root, first = absolute(workdir), next(iter(recipes.values()))
    # Quick when repeated, since embeddings are cached.
    prepared = prepare(first.data, sources, root / "data", first.parallel, overwrite)
    references = layouts.read(sources.vist or "", split)
    trained: dict[str, Path] = {}
    scores: dict[str, dict[str, Any]] = {}
    for name, recipe in recipes.items():
        logging.getLogger(__name__).info("%s (%d of %d)", name, len(scores) + 1, len(recipes))
        reusing = _reusing(recipe, root / name / "model", trained)
        scores[name] = _system(reusing, prepared, references, root / name, split, overwrite)

    albums = {example["album_id"] for example in prepared.split(split)}
    people = [story for story in references if story.album_id in albums]
    return scores | {"gold": protocols.evaluate(people, people, with_meteor=False)}


def _system(
    recipe: Recipe, prepared: Prepared, references: list[Any], workdir: Path, split: str, overwrite: bool
) -> dict[str, Any]:
    predictions, stored = workdir / f"{split}.jsonl", workdir / f"{split}.scores.json"
    made_from = [dataclasses.asdict(portable(recipe)), prepared.fingerprint, prepared.inputs, prepared.report]
    inputs = json.loads(json.dumps(made_from))
    result: dict[str, Any] = hosts.from_leader(lambda: read_json(stored) if stored.exists() else {})
    # In a workdir of format version 1 neither file has a seal, and the scores name no version.
    replace = overwrite or ("inputs" in result and "format_version" not in result)
    stale = result.get("inputs") != inputs
    if stale:
        model = train(recipe, prepared.folder.parent, workdir, overwrite=overwrite)
        pipeline = Pipeline.load(model, local_devices(recipe.parallel))
        generate_file(pipeline, prepared, split, predictions, overwrite=replace)

    def score() -> dict[str, Any]:
        if stale or result["meteor"] is None:  # Java may have come since.
            with outputs.text_file(stored, replace) as write:
                scores = protocols.evaluate(layouts.read(predictions), references)
                write(json.dumps({"format_version": FORMAT_VERSION, "inputs": inputs} | scores, indent=1))
        return read_json(stored)

    return hosts.from_leader(score)


def _reusing(recipe: Recipe, model: Path, trained: dict[str, Path]) -> Recipe:
    """Takes each part that an earlier system has trained alike from there, and notes the others in `trained`."""
    for name in ("selector", "writer", *["classifier"] * (recipe.classifier.personas != "none")):
        part = getattr(recipe, name)
        reads_ks = name == "selector" and part.kind == "c_attn"
        attention = repr(dataclasses.replace(recipe.writer, kind="ks")) if reads_ks else ""
        if earlier := trained.get(attention) or trained.get(repr(part)):
            stages = [spec.name for spec in dataclasses.fields(part) if spec.name.endswith("schedule")]
            skipped = {stage: dataclasses.replace(getattr(part, stage), epochs=0.0) for stage in stages}
            part = dataclasses.replace(part, start_from=str(earlier), **skipped)
            recipe = dataclasses.replace(recipe, **{name: part})
        else:
            trained[repr(part)] = model / f"{name}.safetensors"
    return recipe
