"""Tiny models on a generated corpus, to check a machine. It needs no data and no network.

    vst train --config smoke --workdir RUN

Under a minute on two CPU cores. The model learns to name the thing in each photo. It has no dropout, so its
losses are the same, to rounding, on any number of devices.
"""

from vst_jax.config import SIGLIP, CliqueConfig, DataConfig, DecodingConfig, Recipe, Schedule
from vst_jax.selectors.mcsm import McsmConfig
from vst_jax.writers.bart.config import BartWriterConfig


def get_config() -> Recipe:
    """Returns the recipe. Training replaces its base models by tiny ones that it generates."""
    data = DataConfig(
        backbone=SIGLIP,
        dtype="float32",
        caption_splits=("train", "val"),
        tags=3,
        candidates=24,
        conceptnet=False,
        associations=True,
        ranked=True,
    )
    selector = McsmConfig(
        width=32,
        dropout=0.0,
        node_features=True,
        feature_noise=0.1,
        loss="log",
        pairs="story",
        lambda_c=3.0,
        cliques=CliqueConfig(min_size=11, max_size=16, min_cliques=1, distinct=True, cover=5),
        schedule=Schedule(epochs=30.0, learning_rate=1e-2, validate_every=6.0),
    )
    writer = BartWriterConfig(
        base="facebook/bart-base",
        prune_tokens=True,
        photo_marks=True,
        tags=2,
        max_tokens=64,
        dropout=0.0,
        feature_noise=0.1,
        shorten=0.2,
        projection_schedule=Schedule(epochs=1.0),
        schedule=Schedule(epochs=20.0, learning_rate=4e-3, validate_every=4.0),
    )
    return Recipe(
        data=data,
        selector=selector,
        writer=writer,
        decoding=DecodingConfig(temperature=0.7, top_p=0.8, placeholders=False),
        dtype="float32",
        generated_corpus=True,
        checkpoint_every=250,
    )
