"""MCSM on a graph learned from the corpus, and a LoRA on bart-base, on VIST's own stories and Image-Chat's voices.

    vst prepare --config default --data DATA --vist VIST --image_chat IMAGE_CHAT
    vst train --config default --data DATA --workdir RUN

Every setting here departs from the paper, whose values are the defaults. The bundled model is `starter`.
"""

from vst_jax.config import SIGLIP, CliqueConfig, DataConfig, DecodingConfig, Recipe, Schedule
from vst_jax.selectors.mcsm import McsmConfig
from vst_jax.writers.bart.config import BartWriterConfig


def get_config() -> Recipe:
    """Returns the recipe."""
    data = DataConfig(
        backbone=SIGLIP,
        caption_splits=("train", "val"),
        image_chat=True,
        tag_examples=4.0,
        conceptnet=False,
        associations=True,
        ranked=True,
    )
    selector = McsmConfig(
        width=128,
        node_features=True,
        feature_noise=2.0,
        loss="log",
        pairs="story",
        lambda_c=3.0,
        cliques=CliqueConfig(min_size=19, max_size=27, distinct=True, cover=5),
        schedule=Schedule(epochs=3.0, learning_rate=2e-3, weight_decay=0.2),
    )
    writer = BartWriterConfig(
        base="facebook/bart-base",
        lora_rank=16,
        prune_tokens=True,
        photo_marks=True,
        voices=True,
        tags=5,
        max_tokens=96,
        dropout=0.05,
        feature_noise=1.3,
        planned=0.5,
        shorten=0.2,
        projection_schedule=Schedule(epochs=0.02),
        schedule=Schedule(learning_rate=1e-3, validate_every=0.25),
    )
    decoding = DecodingConfig(top_p=0.65, no_repeat_ngram=4, repeat_penalty=1.0, placeholders=False, dtype="bfloat16")
    return Recipe(
        data=data, selector=selector, writer=writer, decoding=decoding, saved_dtype="float16", checkpoint_every=100
    )
