"""Tiny models on a generated corpus, to check a machine. It needs no data and no network.

    vst train --config smoke --workdir RUN

Under a minute on two CPU cores. The model learns to name the thing in each photo. It has no dropout, so its
losses are the same, to rounding, on any number of devices.
"""

from vst_jax.config import (
    CliqueConfig,
    DataConfig,
    DecodingConfig,
    Recipe,
    Schedule,
    SelectorConfig,
    WriterConfig,
    plain,
)


def get_config() -> Recipe:
    recipe = Recipe(
        dtype="float32",
        generated_corpus=True,
        checkpoint_every=250,
        data=DataConfig(dtype="float32", tags=3, candidates=24),
        selector=SelectorConfig(
            width=32,
            dropout=0.0,
            feature_noise=0.1,
            picks=2,
            cliques=CliqueConfig(min_size=11, max_size=16, min_cliques=1),
            schedule=Schedule(epochs=30.0, learning_rate=1e-2, validate_every=6.0),
        ),
        writer=WriterConfig(
            lora_rank=0,
            tags=2,
            width=32,
            dropout=0.0,
            feature_noise=0.1,
            max_tokens=64,
            projection_schedule=Schedule(epochs=1.0),
            schedule=Schedule(epochs=20.0, learning_rate=4e-3, validate_every=4.0),
        ),
        decoding=DecodingConfig(temperature=0.7, top_p=0.8, no_repeat_ngram=0),
    )
    return plain(recipe)
