"""What the systems of Chen et al. (2021) share, at two sizes.

`paper` follows the paper's text, for full VIST on accelerators. `slice` keeps the method and shrinks the rest to two
CPU cores and a tenth of VIST without photos: SigLIP so that captions can stand in, a LoRA on bart-base, fewer epochs.
"""

from vst_jax.config import (
    SPLITS,
    CliqueConfig,
    DataConfig,
    DecodingConfig,
    Recipe,
    Schedule,
    SelectorConfig,
    WriterConfig,
    plain,
)
from vst_jax.errors import UserError


def _adam(epochs: float, learning_rate: float, batch_size: int) -> Schedule:
    return Schedule(epochs, batch_size, learning_rate, warmup=0.0, final_rate=1.0, weight_decay=0.0)


def check_size(size: str) -> None:
    if size not in ("paper", "slice"):
        raise UserError(f"--config: the size after the colon is {size!r}; choose from paper, slice")


def system(selector: str, writer: str, size: str) -> Recipe:
    check_size(size)
    recipe = Recipe(
        checkpoint_every=1000,
        data=DataConfig(
            backbone="microsoft/resnet-152", caption_splits=(), conceptnet=True, associations=False, ranked=False
        ),
        selector=SelectorConfig(
            kind=selector,
            width=300,
            feature_noise=0.0,
            hints=False,
            loss="squared",
            pairs="passage",
            lambda_c=1.0,
            picks=0 if selector == "ssm" else 3,
            cliques=CliqueConfig(min_size=7, max_size=15, distinct=False, cover=0),
            schedule=_adam(100.0, 4e-4, 64),
        ),
        writer=WriterConfig(kind=writer, feature_noise=0.0, shorten=0.0),
    )
    if writer == "bart":
        recipe.writer.base, recipe.writer.lora_rank, recipe.writer.dropout = "facebook/bart-large", 0, 0.1
        recipe.writer.max_tokens = 128
        recipe.writer.tags, recipe.writer.photo_marks, recipe.writer.prune_tokens = 10, False, False
        recipe.writer.projection_schedule, recipe.writer.schedule = _adam(5.0, 4e-4, 32), _adam(5.0, 4e-5, 32)
        recipe.decoding = DecodingConfig(temperature=0.9, top_p=0.9, no_repeat_ngram=0, placeholders=True)
    else:
        recipe.writer.max_tokens, recipe.writer.dropout, recipe.writer.blinding = 30, 0.5, (0.5, 0.8)
        recipe.writer.base, recipe.writer.schedule = "", _adam(100.0, 4e-4, 64)
        recipe.decoding = DecodingConfig(method="beam", no_repeat_ngram=0, placeholders=True)
    return plain(recipe if size == "paper" else _shrink(recipe))


def _shrink(recipe: Recipe) -> Recipe:
    recipe.checkpoint_every = 100
    recipe.data.backbone, recipe.data.caption_splits = recipe.data.siglip, SPLITS
    selector, writer = recipe.selector, recipe.writer
    selector.feature_noise = writer.feature_noise = 1.0
    # Chosen on val; docs/results.md has the trials.
    selector.schedule, selector.lambda_c, selector.picks = Schedule(epochs=3.0, learning_rate=1e-3), 100.0, 3
    if selector.kind == "ssm":
        selector.schedule.learning_rate = 2e-3
    if selector.kind == "i2c":
        selector.schedule, selector.picks = Schedule(epochs=4.0, learning_rate=2e-3), 4
    if writer.kind == "bart":
        writer.base, writer.lora_rank, writer.dropout, writer.tags = "facebook/bart-base", 16, 0.0, 5
        writer.prune_tokens = True
        writer.projection_schedule, writer.schedule = Schedule(epochs=0.1), Schedule(epochs=2.0, learning_rate=1e-3)
    else:
        writer.width, writer.dropout, writer.schedule = 256, 0.3, Schedule(8.0, 32, 3e-3)
    return recipe
