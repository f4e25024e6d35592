"""Reads a user's own stories: JSON Lines of `{"photos": [...], "sentences": [...]}`."""

import os
import zlib
from pathlib import Path

from vst_jax.config import SPLITS
from vst_jax.data import batches
from vst_jax.data.vist import VistStory
from vst_jax.errors import UserError
from vst_jax.photos.albums import MAX_PHOTOS
from vst_jax.storage.files import PathLike, read_json_values
from vst_jax.text import prose, treebank

_HELD_OUT = 10  # One album in so many goes to val, where the file names no splits.


def read(path: PathLike) -> tuple[dict[str, list[VistStory]], dict[str, Path]]:
    """The stories of each split, in windows of up to five photos, and each photo's file, relative to `path`."""
    values = read_json_values(path)
    rows = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    stories: dict[str, list[VistStory]] = {"train": []}
    files: dict[str, Path] = {}
    named = any(isinstance(row, dict) and "split" in row for row in rows)
    for number, row in enumerate(rows, 1):
        photos, sentences = (_strings(row, key, f"{path}: story {number}") for key in ("photos", "sentences"))
        if len(photos) != len(sentences) or not 1 <= len(photos) <= MAX_PHOTOS:
            counts = f"{len(photos)} photos and {len(sentences)} sentences"
            raise UserError(f"{path}: story {number} has {counts}; it needs as many of each, from 1 to {MAX_PHOTOS}")
        files |= {photo: Path(path).parent / _typed_path(photo) for photo in photos}
        # Stories of the same photos are one album, and so stay in one split.
        album = zlib.crc32("\n".join(sorted(photos)).encode())
        split = row.get("split", "train" if named or album % _HELD_OUT or number == 1 else "val")
        if split not in SPLITS:
            raise UserError(f"{path}: story {number} has split {split!r}; choose from {', '.join(SPLITS)}")
        passages = [prose.end_sentence(prose.cleaned(sentence, f"{path}: story {number}")) for sentence in sentences]
        for places, roles in batches.windows(len(photos)):
            ids, texts = (tuple(column[place] for place in places) for column in (photos, passages))
            tokens = tuple(" ".join(treebank.tokenise(text)) for text in texts)
            stories.setdefault(split, []).append(
                VistStory(f"{number}.{places[0] + 1}", f"own-{album:08x}", ids, tokens, texts, tuple(roles))
            )
    return stories, files


def _typed_path(photo: str) -> str:
    """`Path.expanduser` would raise for `~IMG.jpg`, since no user has that name."""
    return os.path.expanduser(photo.replace("\\", "/"))  # noqa: PTH111


def _strings(row: object, key: str, where: str) -> list[str]:
    values = row.get(key) if isinstance(row, dict) else None
    if not isinstance(values, list) or not all(isinstance(value, str) and value.strip() for value in values):
        raise UserError(f"{where} must have {key}, a list of strings, none of them empty")
    return values
