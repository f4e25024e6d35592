"""Stores the files that are dropped on the local page, within its limits."""

import contextlib
import itertools
from collections.abc import AsyncIterable
from pathlib import Path, PureWindowsPath

from starlette.concurrency import run_in_threadpool

from vst_jax.errors import UserError
from vst_jax.photos.folders import MAX_FOLDER_PHOTOS
from vst_jax.photos.looks import Look
from vst_jax.photos.reading import SUFFIXES

MAX_FILE_BYTES = 100 * 10**6
MAX_TOTAL_BYTES = 4 * 10**9
MAX_FILES = MAX_FOLDER_PHOTOS
ACCEPTED = (*sorted(SUFFIXES), ".json", ".xmp")  # The sidecars may say when a photo was taken.
LIMITS = (
    f"Up to {MAX_FILES:,} files of {MAX_FILE_BYTES // 10**6} MB each, and {MAX_TOTAL_BYTES // 10**9} GB in all. "
    "For more, name the folder after “vst serve”."
)
_MAX_DEPTH = 16


class Uploads:
    """A private folder for the uploads of all pages, which share the limits."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._bytes = 0
        self._files = 0

    def folder(self, key: str) -> Path:
        """Returns the folder of one page's uploads, which is there once it has any."""
        return self._root / key

    async def store(self, key: str, name: str, size: int, chunks: AsyncIterable[bytes]) -> None:
        """Stores a file under its own relative path, or refuses it and keeps nothing of it.

        Args:
            key: The page that it was dropped on.
            name: Its path below what was dropped.
            size: Its stated length in bytes, to which the HTTP server holds the request.
            chunks: Its content.
        """
        path = self._free_path(key, name)
        if size > MAX_FILE_BYTES or self._bytes + size > MAX_TOTAL_BYTES or self._files >= MAX_FILES:
            raise UserError(f"{name}: is past the limits. {LIMITS}")
        self._bytes += size
        self._files += 1
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                async for chunk in chunks:
                    file.write(chunk)
            if path.suffix.lower() in SUFFIXES:
                await run_in_threadpool(_check_photo, path, name)
        except BaseException:
            self._bytes -= size
            self._files -= 1
            with contextlib.suppress(OSError):
                path.unlink()
            raise

    def _free_path(self, key: str, name: str) -> Path:
        """Returns where a file is to go. One whose name is taken goes into a further numbered folder."""
        relative = PureWindowsPath(name)  # This knows both separators, and drives.
        if relative.anchor or ".." in relative.parts or "\0" in name or len(relative.parts) > _MAX_DEPTH:
            raise UserError(f"{name}: is no name for a file")
        if relative.suffix.lower() not in ACCEPTED:
            raise UserError(f"{name}: is no photo in a known format")
        paths = (self.folder(key).joinpath(str(number), *relative.parts) for number in itertools.count(1))
        return next(path for path in paths if not path.exists())


def _check_photo(path: Path, name: str) -> None:
    try:
        Look.of(path)
    except UserError as error:
        raise UserError(str(error).replace(str(path), name)) from error
