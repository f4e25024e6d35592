"""A recipe's components at their real size, with no weights and no data: enough to lower and compile their steps."""

import dataclasses
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from benchmarks.checkpoints import BART
from vst_jax.components.component import Component
from vst_jax.concepts.graph import ConceptGraph
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import WINDOW, Recipe
from vst_jax.nn import lora
from vst_jax.parallel.devices import AXIS, Batch, Devices
from vst_jax.pipeline import component_classes
from vst_jax.storage.files import write_json
from vst_jax.training.steps import optimiser, training_step
from vst_jax.types.trees import PyTree
from vst_jax.writers.bart import BartStoryWriter

WORDS, SOURCE, TARGET = 8000, 128, 128  # Concepts in full VIST, roughly; and a long story's tokens, in and out.


def components(recipe: Recipe, tokenizer: Path, folder: Path) -> list[Component]:
    """The selector and the writer. `folder` becomes a base model that has a shape and no weights."""
    recipe = dataclasses.replace(recipe, writer=dataclasses.replace(recipe.writer, voices=False))
    if recipe.writer.base:
        shape = BART[recipe.writer.base.rpartition("-")[2]]
        write_json(folder / "config.json", {"model_type": "bart"} | dataclasses.asdict(shape))
        shutil.copy(tokenizer, folder)
        recipe = dataclasses.replace(recipe, writer=dataclasses.replace(recipe.writer, base=str(folder)))
    counts, width = np.ones(WORDS, np.int32), 2048 if "resnet" in recipe.data.backbone else 768
    graph = ConceptGraph(np.zeros(WORDS + 1, int), np.zeros(0, int), np.zeros(0), np.zeros((0, 2), int))
    embeddings, words = np.ones((WORDS, 768), np.float32), list(map(str, range(WORDS)))
    lexicon = Lexicon(words, embeddings, counts, counts, np.zeros(width), np.zeros(768), graph, embeddings, {})
    own_words = [] if recipe.writer.base else [f"word{number}" for number in range(recipe.writer.vocabulary)]
    return [kind(recipe, lexicon, recipe.dtype, own_words) for kind in component_classes(recipe)]


def inputs(component: Component, rows: int) -> Batch:
    data, width = component.recipe.data, len(component.lexicon.photo_centre)
    nodes, texts = (rows, WINDOW, data.candidates), [["a"] * WINDOW] * rows
    batch = {
        "features": np.zeros((rows, WINDOW, width), np.float32),
        "photo_mask": np.ones((rows, WINDOW), bool),
        "roles": np.zeros((rows, WINDOW), np.int32),
        "tags": np.zeros((rows, WINDOW, data.tags), np.int32),
        "candidates": np.zeros(nodes, np.int32),
        "ties": np.zeros(nodes, np.float32),
        "gold": np.zeros(nodes, bool),
    }
    batch |= {"sentences": texts, "passages": texts, "source_length": SOURCE, "target_length": TARGET}  # type: ignore[dict-item]
    return component.inputs(batch, [np.random.default_rng(0)] * rows, None) | {"real": np.ones(rows, bool)}


def weights(component: Component) -> tuple[PyTree, PyTree]:
    """The shapes of the parameters and of the constants."""
    key, example = jax.random.key(0), inputs(component, 1)
    if not isinstance(component, BartStoryWriter):
        return jax.eval_shape(component.init, key, example), component.constants
    params = jax.eval_shape(component.module.init, key, example, np.arange(9))["params"]
    if not (rank := component.recipe.writer.lora_rank):
        return params, {}
    bart = params.pop("bart")
    updates = jax.eval_shape(lambda bart: lora.init(bart, rank, key), bart)
    return params | {"lora": updates}, {"bart": jax.eval_shape(component.compact, bart)}


def placed(tree: PyTree, devices: Devices, how: str) -> PyTree:
    """Shapes with the shardings that `Devices` would give them, as `state`, as `shared` arrays or as `rows`."""

    def shaped(x: Any) -> jax.ShapeDtypeStruct:
        by_row = NamedSharding(devices.mesh, PartitionSpec(AXIS))
        sharding = by_row if how == "rows" else devices.sharding(x.shape if how == "state" else ())
        return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding)

    return jax.tree.map(shaped, tree)


def last_stage(component: Component, devices: Devices) -> tuple[Any, tuple[PyTree, PyTree, PyTree]]:
    """The training step, and the shapes of its arguments."""
    schedule, (params, constants) = component.stages()[-1].schedule, weights(component)
    tx = optimiser(schedule, 1000)
    state = {"params": params, "optimiser": jax.eval_shape(tx.init, params), "step": np.int32(0)}
    fixed = {"frozen": {}, "constants": constants, "seed": np.uint32(0)}
    rows = placed(inputs(component, schedule.batch_size), devices, "rows")
    step = training_step(component, tx, schedule, devices)
    return step, (placed(state, devices, "state"), placed(fixed, devices, "shared"), rows)
