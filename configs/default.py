"""The bundled model's recipe: MCSM on a graph learned from the corpus, and a LoRA on bart-base.

    vst prepare --config default --data DATA --vist VIST --image_chat IMAGE_CHAT
    vst train --config default --data DATA --workdir RUN

Its settings are the defaults in `vst_jax/config.py`. Hardware, time and results: docs/results.md.
"""

from vst_jax.config import DecodingConfig, Recipe


def get_config() -> Recipe:
    return Recipe(saved_dtype="float16", decoding=DecodingConfig(dtype="bfloat16"))
