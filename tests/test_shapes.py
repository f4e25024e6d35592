"""The arrays in every typed record have the shapes and types that its annotations give."""

import dataclasses
import typing

import jax
import numpy as np
import pytest
from jaxtyping import AbstractArray, jaxtyped

from vst_jax import Inspector, Storyteller
from vst_jax.components import Environment
from vst_jax.selectors.base import make_selector
from vst_jax.training.feed import Feed
from vst_jax.training.state import Checkpoint
from vst_jax.training.steps import optimiser
from vst_jax.types.drafts import Request
from vst_jax.types.options import Options
from vst_jax.types.windows import WindowBatch
from vst_jax.writers.base import make_writer


def checked_arrays(record):
    """Checks a record and those in it, and counts its arrays. One name of an axis means one size within a record."""
    if isinstance(record, list):
        return sum(map(checked_arrays, record))
    if not dataclasses.is_dataclass(record):
        return 0
    count = 0
    with jaxtyped("context"):
        for field in dataclasses.fields(record):
            name = field.name
            value = getattr(record, name)
            choices = typing.get_args(field.type) or [field.type]
            arrays = tuple(kind for kind in choices if isinstance(kind, type) and issubclass(kind, AbstractArray))
            if arrays and isinstance(value, np.ndarray | jax.Array):
                assert isinstance(value, arrays), f"{type(record).__name__}.{name} is {value.dtype}{value.shape}"
                count += 1
            else:
                count += checked_arrays(value)
    return count


@pytest.fixture
def examples(prepared):
    whole = prepared.split("train")[:3]
    return [*whole, whole[0].take([1, 3])]


def test_the_check_finds_a_wrong_shape_and_a_wrong_type(examples):
    window = examples[0].window
    for wrong in ({"ties": window.ties[:, 1:]}, {"roles": window.roles[1:]}, {"tags": window.tags.astype(float)}):
        with pytest.raises(AssertionError, match=r"Window\."):
            checked_arrays(dataclasses.replace(window, **wrong))


def test_examples_and_their_batch(examples, prepared):
    assert checked_arrays(examples) == 8 * len(examples)
    assert checked_arrays(WindowBatch.stack([example.window for example in examples])) == 6
    assert checked_arrays(prepared.lexicon.graph) == 4


@pytest.mark.parametrize(("kind", "arrays"), [("mcsm", 9), ("ssm", 8), ("i2c", 8), ("c_attn", 5)])
def test_each_selectors_inputs(recipe, prepared, examples, kind, arrays):
    selector = make_selector(Environment(recipe.with_kinds(selector=kind), prepared.lexicon, "float32"))
    selector.words = selector.learn_words(examples)
    assert checked_arrays(Feed(selector, examples).batch(np.array([0, 3, -1]), (0,), 0.9)) == arrays


@pytest.mark.parametrize(("kind", "arrays"), [("bart", 9), ("rnn", 5), ("ks", 5), ("glocal", 8)])
def test_each_writers_inputs(recipe, prepared, examples, kind, arrays):
    writer = make_writer(Environment(recipe.with_kinds(writer=kind), prepared.lexicon, "float32"))
    writer.words = writer.learn_words(examples)
    assert checked_arrays(Feed(writer, examples).batch(np.array([0, 3, -1]), (0,), 0.9)) == arrays


def test_the_inputs_of_decoding_with_every_processor(recipe, prepared, examples):
    recipe.decoding.plan_boost = 1.0
    writer = make_writer(Environment(recipe, prepared.lexicon, "float32"))
    options = Options(included=[["boat"], []], excluded=["goat"])
    inputs = writer.decoding_inputs([Request(examples[-1].window, [["kite"], []], options)])
    assert checked_arrays(inputs) == 12


def test_a_story_its_reasons_and_the_lexicon(model, album, prepared):
    story = Storyteller.load(model).tell(album[:3])
    assert checked_arrays(story) == 6
    assert checked_arrays(Inspector.load(model).reasons(story)) == 5
    assert checked_arrays(prepared.lexicon) == 10


def test_the_train_state_survives_its_stored_layout(recipe):
    checkpoint = Checkpoint.first({"w": np.ones((2, 3), np.float32)}, optimiser(recipe.writer.schedule, 10))
    assert checked_arrays(checkpoint) == 1
    restored = Checkpoint.from_tree(checkpoint.to_tree())
    assert jax.tree.all(jax.tree.map(np.array_equal, restored.state, checkpoint.state))
