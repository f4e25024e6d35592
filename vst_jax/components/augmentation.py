"""Random changes that training makes to an example. The papers make none of them."""

import dataclasses

import numpy as np

from vst_jax.config import WINDOW
from vst_jax.text import names, prose
from vst_jax.types.examples import Example
from vst_jax.types.windows import Role


def with_feature_noise(example: Example, length: float, rng: np.random.Generator) -> Example:
    """Adds Gaussian noise of about this length to each unit-length feature, and keeps the feature's length near one."""
    if not length:
        return example
    features = example.window.features
    width = features.shape[-1]
    noise = rng.standard_normal((WINDOW, width), np.float32)[: len(features)]
    noisy = (features + length * width**-0.5 * noise) / (1 + length**2) ** 0.5
    return dataclasses.replace(example, window=dataclasses.replace(example.window, features=noisy))


def shortened(example: Example, chance: float, rng: np.random.Generator) -> Example:
    """With this chance, cuts a story of five photos to some of them, as a short album or a window has them."""
    if not chance or rng.random() >= chance or len(example.window) < WINDOW:
        return example
    if prose.mentions(example.note, names.STAND_INS):  # The cut could take away the passage that has a name.
        return example
    places = sorted(rng.permutation(WINDOW)[: rng.integers(1, WINDOW)].tolist())
    example = example.take(places)
    if len(places) > 1 or example.window.roles[0] == Role.CHAT:
        return example
    alone = dataclasses.replace(example.window, roles=np.array([Role.ALONE], np.int32))
    return dataclasses.replace(example, window=alone)
