"""The two sizes in which each paper's systems come.

`paper` follows the paper's text, for the full datasets on accelerators. `slice` keeps the method and shrinks the rest
to two CPU cores and a tenth of VIST without photos.
"""

import dataclasses

from vst_jax.config import DataConfig
from vst_jax.errors import UserError

SIZES = ("slice", "paper")


def is_slice(size: str) -> bool:
    """Says whether a recipe's argument asks for the small size, or refuses one that is no size."""
    if size not in SIZES:
        raise UserError(f"--config: the size after the colon is {size!r}; choose from paper, slice")
    return size == "slice"


def with_captions_for_photos(config: DataConfig) -> DataConfig:
    """Returns the data of a slice, whose features are SigLIP's so that captions can stand in for missing photos."""
    return dataclasses.replace(config, backbone=config.siglip, caption_splits=("train", "val", "test"))
