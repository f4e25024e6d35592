"""The smoke recipe's losses and the bundled model's stories, held to stored values.

A change that is meant to alter them, such as new bundled weights, stores new values in `data/baseline/expected.json`.
"""

import json

import numpy as np
import pytest

from tests.conftest import DATA
from tests.processes import metrics
from tests.test_starter import load_bundled
from vst_jax import Story
from vst_jax.types.stories import Seen

EXPECTED = json.loads((DATA / "baseline/expected.json").read_text())


def test_each_stage_of_the_smoke_recipe_begins_with_the_same_losses(model):
    for stage, expected in EXPECTED["smoke_losses"].items():
        losses = [row["loss"] for row in metrics(model.parent) if row["stage"] == stage]
        assert losses[: len(expected)] == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
def test_the_bundled_model_tells_the_same_stories():
    teller = load_bundled("fast", dtype="float32")
    # These are the features of the demo's five photos. They are stored, since bfloat16 differs between processors.
    features = np.load(DATA / "baseline/features.npy")
    seen = Seen([None] * 5, features, features, shown=list(range(5)))
    album = Story([""] * 5, [], [], None, None, "", None, seen, [])
    expected = EXPECTED["bundled"]
    story = teller.retell(album)
    assert story.concepts == expected["concepts"]
    assert story.sentences == expected["plain"]
    assert teller.retell(album, "lively").sentences == expected["lively"]
    assert teller.retell(album, include="grandma,cake@2", exclude="rocket").sentences == expected["steered"]
