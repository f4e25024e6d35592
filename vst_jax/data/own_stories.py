"""Reads a user's own stories, which are JSON Lines of `{"photos": [...], "sentences": [...]}`."""

import zlib
from pathlib import Path

from vst_jax.config import SPLITS
from vst_jax.data.vist import VistStory
from vst_jax.errors import UserError
from vst_jax.photos.albums import typed_path
from vst_jax.photos.folders import MAX_PHOTOS
from vst_jax.storage.files import PathLike, read_json_rows
from vst_jax.text import prose, treebank
from vst_jax.types.windows import split_album

_HELD_OUT = 10  # If the file names no splits, one album in this many goes to val.


def read(path: PathLike) -> tuple[dict[str, list[VistStory]], dict[str, Path]]:
    """Returns each split's stories, in windows of up to five photos, and each photo's file.

    A photo's path is taken to be relative to the stories file.
    """
    rows = read_json_rows(path)
    stories: dict[str, list[VistStory]] = {"train": []}
    files: dict[str, Path] = {}
    names_splits = any(isinstance(row, dict) and "split" in row for row in rows)
    for number, row in enumerate(rows, 1):
        where = f"{path}: story {number}"
        photos = _strings(row, "photos", where)
        sentences = _strings(row, "sentences", where)
        if len(photos) != len(sentences) or not 1 <= len(photos) <= MAX_PHOTOS:
            counts = f"{len(photos)} photos and {len(sentences)} sentences"
            raise UserError(f"{where} has {counts}; it needs as many of each, from 1 to {MAX_PHOTOS}")
        files |= {photo: typed_path(photo, path) for photo in photos}
        # Stories of the same photos are one album, and so stay in one split.
        album = zlib.crc32("\n".join(sorted(photos)).encode())
        is_held_out = not names_splits and album % _HELD_OUT == 0 and number > 1
        split = row.get("split", "val" if is_held_out else "train")
        if split not in SPLITS:
            raise UserError(f"{where} has split {split!r}; choose from {', '.join(SPLITS)}")
        passages = [prose.end_sentence(prose.cleaned(sentence, where)) for sentence in sentences]
        stories.setdefault(split, []).extend(_windows(number, album, photos, passages))
    return stories, files


def _windows(number: int, album: int, photos: list[str], passages: list[str]) -> list[VistStory]:
    return [
        VistStory(
            story_id=f"{number}.{places[0] + 1}",
            album_id=f"own-{album:08x}",
            photo_ids=tuple(photos[place] for place in places),
            sentences=tuple(" ".join(treebank.tokenise(passages[place])) for place in places),
            originals=tuple(passages[place] for place in places),
            roles=tuple(roles),
        )
        for places, roles in split_album(range(len(photos)))
    ]


def _strings(row: object, key: str, where: str) -> list[str]:
    values = row.get(key) if isinstance(row, dict) else None
    if not isinstance(values, list) or not all(isinstance(value, str) and value.strip() for value in values):
        raise UserError(f"{where} must have {key}, a list of strings, none of them empty")
    return values
