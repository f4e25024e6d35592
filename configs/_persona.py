"""What the six models of Prabhumoye et al. (2019) share, at two sizes.

`paper` follows the paper's text, for full VIST and Image-Chat on accelerators. `slice` keeps the method and narrows it
for two CPU cores, with SigLIP so that captions can stand in for photos.
"""

import copy

from vst_jax.config import (
    SPLITS,
    ClassifierConfig,
    DataConfig,
    DecodingConfig,
    Recipe,
    Schedule,
    SelectorConfig,
    WriterConfig,
    plain,
)
from vst_jax.configs._paper import check_size

_PRETRAINED = {"personas": "paper", "negatives": "weighted", "width": 32, "filters": 32}
CLASSIFIERS = {  # The rows of Table 2.
    "plain": ClassifierConfig(personas="paper", width=64, filters=50),
    "embeddings": ClassifierConfig(reads="embeddings", schedule=Schedule(4.0, 32, 2e-3), **_PRETRAINED),  # type: ignore[arg-type]
    "encoder": ClassifierConfig(reads="encoder", schedule=Schedule(1.0, 32, 1e-4), **_PRETRAINED),  # type: ignore[arg-type]
}


def system(persona: str, size: str) -> Recipe:
    check_size(size)
    recipe = Recipe(
        checkpoint_every=1000,
        data=DataConfig(
            backbone="microsoft/resnet-152", caption_splits=(), image_chat=True, bert="google-bert/bert-base-uncased"
        ),
        selector=SelectorConfig(kind="none"),
        classifier=copy.deepcopy(CLASSIFIERS["plain" if size == "paper" else "embeddings"]),
        writer=WriterConfig(
            kind="glocal",
            base="",
            persona=persona,
            width=1024,
            embedding=768 if persona == "sepd" else 256,
            dropout=0.5,
            feature_noise=0.0,
            shorten=0.0,
            max_tokens=30,
            schedule=Schedule(100.0, 64, 1e-3, warmup=0.0, final_rate=1.0, weight_decay=1e-5, keep="best"),
        ),
        decoding=DecodingConfig(method="counted", no_repeat_ngram=0, placeholders=True),
    )
    if size == "slice":
        recipe.checkpoint_every, recipe.data.backbone, recipe.data.caption_splits = 200, recipe.data.siglip, SPLITS
        writer = recipe.writer
        writer.width, writer.dropout, writer.feature_noise, writer.schedule = (
            192,
            0.2,
            1.0,
            Schedule(6.0, 32, 4e-3, validate_every=2.0),
        )
    return plain(recipe)
