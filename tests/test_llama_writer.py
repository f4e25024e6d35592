"""The decoder-only writer. Its backbone is held to transformers in test_parity.py."""

import dataclasses

import jax
import numpy as np
import pytest

from tests.processes import metrics
from tests.test_storyteller import photos_of
from vst_jax import Storyteller, recipes
from vst_jax.components import BatchInfo, Environment, Lengths
from vst_jax.config import Schedule
from vst_jax.decoding.beam import Beam
from vst_jax.decoding.sampling import Nucleus
from vst_jax.training import smoke
from vst_jax.training.train import train
from vst_jax.writers.base import make_writer

pytestmark = pytest.mark.slow


@pytest.fixture
def recipe(data):
    return smoke.prepare(recipes.load("smoke").with_kinds(writer="llama"), data)


def inputs_of(writer, examples, prompt_length):
    rngs = [np.random.default_rng(0) for _ in examples]
    return writer.inputs(examples, BatchInfo(Lengths(48, prompt_length), rngs, np.ones(len(examples), bool), None))


@pytest.fixture
def writer(recipe, prepared):
    recipe.writer.lora_rank = 2
    recipe.writer.prune_tokens = False
    return make_writer(Environment(recipe, prepared.lexicon, "float32"))


@pytest.fixture
def examples(prepared):
    return [prepared.split("val")[0], prepared.split("val")[1].take([0, 2])]


@pytest.fixture
def params(writer, examples):
    """Parameters whose LoRA already changes the model."""
    rng = np.random.default_rng(0)
    first = writer.init(jax.random.key(0), inputs_of(writer, examples, 64))
    return jax.tree.map(lambda array: array + 0.05 * rng.standard_normal(array.shape, np.float32), first)


def loss_of(writer, params, inputs):
    return jax.jit(writer.loss)(params, writer.constants, inputs, {})


def test_the_loss_does_not_depend_on_how_far_the_prompt_is_padded(writer, params, examples):
    short, long = (loss_of(writer, params, inputs_of(writer, examples, length)) for length in (64, 128))
    jax.tree.map(lambda one, other: np.testing.assert_allclose(one, other, rtol=1e-4), short, long)


@pytest.mark.parametrize("search", [Nucleus(2, 1.0, 0.9), Beam(2)], ids=["samples", "beams"])
def test_steps_on_merged_weights_give_the_loss_that_training_does(writer, params, examples, search):
    inputs = inputs_of(writer, examples, 64)
    weights = writer.decoding_weights(params)
    context, cache, _ = writer.prefill(weights, inputs.prompt, search)
    tokens, photos = (array.repeat(2, axis=0) for array in (inputs.target.tokens, inputs.target.token_photo))
    cache = cache.grown(tokens.shape[1])
    step = jax.jit(writer.step)
    total = np.zeros(len(tokens))
    for position, wanted in enumerate(tokens.T):
        logits, cache = step(weights, context, cache, tokens[:, position - 1], position, photos[:, position])
        total -= np.where(wanted >= 0, jax.nn.log_softmax(logits)[np.arange(len(tokens)), wanted], 0)
    np.testing.assert_allclose(total, loss_of(writer, params, inputs).totals.repeat(2), rtol=1e-4)


def test_it_learns_to_read_its_prompt_and_can_be_steered(recipe, data, model, tmp_path):
    recipe.remat = True
    recipe.sample_stories = 0
    recipe.selector = dataclasses.replace(recipe.selector, start_from=str(model / "selector.safetensors"))
    recipe.selector.schedule.epochs = 0.0
    recipe.writer.projection_schedule.epochs = 0.0
    recipe.writer.schedule = Schedule(40.0, 16, 4e-3, validate_every=40.0)
    teller = Storyteller.load(train(recipe, data, tmp_path), method="beam")
    # Without its prompt it would have to guess the place and the order of the things, at over 0.2 a token. From random
    # weights and 384 stories, it does not learn reliably which photo each thing is in.
    assert metrics(tmp_path)[-1]["val_loss"] < 0.18
    story = teller.tell(photos_of(["wave", "shell", "crab", "towel", "kite"]))
    steered = teller.retell(story, include="goat@2", exclude="crab")
    assert "goat" in steered.sentences[1]
    assert "crab" not in steered.text
