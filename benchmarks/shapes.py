"""Builds a recipe's components at their real size, with no weights and no data, to lower and compile their steps."""

import dataclasses
import shutil
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from benchmarks.checkpoints import BART
from vst_jax.components import BatchInfo, Component, Environment, Lengths
from vst_jax.concepts.graph import ConceptGraph
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import WINDOW, Recipe
from vst_jax.nn import lora
from vst_jax.parallel.devices import AXIS, Devices
from vst_jax.selectors.base import AnySelector, make_selector
from vst_jax.storage.files import write_json
from vst_jax.training.state import FixedState, TrainBatch, TrainState
from vst_jax.training.steps import optimiser, training_step
from vst_jax.types.examples import Example
from vst_jax.types.trees import AnyArray, Params, PyTree
from vst_jax.types.windows import Window
from vst_jax.writers.bart.config import BartWriterConfig
from vst_jax.writers.bart.writer import BartWriter
from vst_jax.writers.base import AnyWriter, make_writer
from vst_jax.writers.word_writer import WordWriterConfig

WORDS = 8000  # Full VIST has roughly this many concepts.
LENGTHS = Lengths(target=128, prompt=128)  # These are the tokens of a long story, and of BART's prompt for it.
_SIGLIP_WIDTH = 768
_RESNET_WIDTH = 2048

StoryComponent = Component[Any, Example, PyTree, PyTree]  # A selector or a writer.


def _blank_lexicon(feature_width: int) -> Lexicon:
    counts = np.ones(WORDS, np.int32)
    embeddings = np.ones((WORDS, _SIGLIP_WIDTH), np.float32)
    graph = ConceptGraph(
        starts=np.zeros(WORDS + 1, int), neighbours=np.zeros(0, int), strengths=np.zeros(0), links=np.zeros((0, 2), int)
    )
    return Lexicon(
        words=[str(number) for number in range(WORDS)],
        embeddings=embeddings,
        story_counts=counts,
        tag_counts=counts,
        photo_centre=np.zeros(feature_width),
        siglip_centre=np.zeros(_SIGLIP_WIDTH),
        graph=graph,
        tag_vectors=embeddings,
        forms={},
    )


def components(recipe: Recipe, tokenizer: Path, folder: Path) -> tuple[AnySelector, AnyWriter]:
    """Returns a recipe's selector and its writer, which has no voices.

    Args:
        recipe: Any recipe whose BART, if it has one, is bart-base or bart-large.
        tokenizer: A `tokenizer.json` to stand in for BART's.
        folder: An empty folder, which becomes a base model that has BART's sizes and no weights.
    """
    writer = recipe.writer
    writer_words = []
    if isinstance(writer, BartWriterConfig):
        size = writer.base.rpartition("-")[2]
        write_json(folder / "config.json", {"model_type": "bart"} | dataclasses.asdict(BART[size]))
        shutil.copy(tokenizer, folder)
        writer = dataclasses.replace(writer, base=str(folder), voices=False)
    elif isinstance(writer, WordWriterConfig):
        writer_words = [f"word{number}" for number in range(writer.vocabulary)]
    lexicon = _blank_lexicon(_RESNET_WIDTH if "resnet" in recipe.data.backbone else _SIGLIP_WIDTH)
    environment = Environment(dataclasses.replace(recipe, writer=writer), lexicon, recipe.dtype)
    return make_selector(environment), make_writer(environment, writer_words)


def example(component: StoryComponent) -> Example:
    """Returns a story of five blank photos, with as many features, tags and candidates as a component takes."""
    config = component.environment.recipe.data
    nodes = (WINDOW, config.candidates)
    window = Window(
        features=np.zeros((WINDOW, len(component.lexicon.photo_centre)), np.float32),
        roles=np.zeros(WINDOW, np.int32),
        tags=np.zeros((WINDOW, config.tags), np.int32),
        candidates=np.zeros(nodes, np.int32),
        ties=np.zeros(nodes, np.float32),
    )
    return Example(
        story_id="",
        album_id="",
        photo_ids=[""] * WINDOW,
        is_caption=np.zeros(WINDOW, bool),
        window=window,
        passages=["a"] * WINDOW,
        tokenised=["a"] * WINDOW,
        gold=np.zeros(nodes, bool),
        planned=np.zeros((WINDOW, 0), np.int32),
    )


def inputs(component: StoryComponent, rows: int) -> PyTree:
    """Returns what a component's loss takes for a given number of blank stories, padded as long stories are."""
    # A recurrent writer's prompt is measured in the concepts of one photo, and gets its smallest size.
    lengths = LENGTHS if isinstance(component, BartWriter) else LENGTHS._replace(prompt=0)
    batch = BatchInfo(lengths, rngs=[np.random.default_rng(0)] * rows, is_real=np.ones(rows, bool), progress=None)
    return component.inputs([example(component)] * rows, batch)


def weights(component: StoryComponent) -> tuple[Params, PyTree]:
    """Returns the shapes of a component's parameters, and of its constants."""
    key = jax.random.key(0)
    one_story = inputs(component, 1)
    if not isinstance(component, BartWriter):
        return jax.eval_shape(component.init, key, one_story), component.constants
    # The writer's own `init` would read BART's weights. No shape depends on the output tokens that are given here.
    params = jax.eval_shape(component.module.init, key, one_story, np.arange(9))["params"]
    rank = component.config.lora_rank
    if not rank:
        return params, {}
    bart = params.pop("bart")
    updates = jax.eval_shape(lambda bart: lora.init(bart, rank, key), bart)
    return params | {"lora": updates}, {"bart": jax.eval_shape(component.compact, bart)}


def placed(tree: PyTree, devices: Devices, how: Literal["state", "shared", "rows"]) -> PyTree:
    """Returns a tree's shapes, with the shardings that `Devices` would give them.

    Args:
        tree: Arrays, or their shapes.
        devices: Those that they would be put on.
        how: "state" stands for `place_state`, "shared" for `replicate`, and "rows" for `shard`.
    """

    def with_sharding(array: AnyArray) -> jax.ShapeDtypeStruct:
        if how == "rows":
            sharding = NamedSharding(devices.mesh, PartitionSpec(AXIS))
        else:
            sharding = devices.sharding(array.shape if how == "state" else ())
        return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=sharding)

    return jax.tree.map(with_sharding, tree)


def last_stage(
    component: StoryComponent, devices: Devices
) -> tuple[Any, tuple[TrainState, FixedState[PyTree], TrainBatch[PyTree]]]:
    """Returns the jitted training step of a component's last stage, and the shapes of its arguments."""
    schedule = component.stages()[-1].schedule
    params, constants = weights(component)
    tx = optimiser(schedule, 1000)
    state = TrainState(params, jax.eval_shape(tx.init, params), step=np.array(0, np.int32))
    fixed = FixedState(frozen_params={}, constants=constants, seed=np.array(0, np.uint32))
    batch = TrainBatch(inputs(component, schedule.batch_size), is_real=np.ones(schedule.batch_size, bool))
    arguments = (placed(state, devices, "state"), placed(fixed, devices, "shared"), placed(batch, devices, "rows"))
    return training_step(component, tx, schedule, devices), arguments
