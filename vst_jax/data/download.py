"""Fetches the public datasets for `vst download`, and lays them out as `vst prepare` reads them."""

import dataclasses
import gzip
import logging
import shutil
import tarfile
import zlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath

import pooch
import requests

from vst_jax.config import SPLITS
from vst_jax.errors import UserError, root_cause
from vst_jax.storage import buckets
from vst_jax.storage.files import PathLike, replacing

RETRIES = 4
_MAX_UNPACKED_BYTES = 4 << 30  # This limits one file, and the real ones are under a tenth of it.
_DOWNLOAD_CHUNK_BYTES = 1 << 20
_READ_CHUNK_BYTES = 1 << 24
_TIMEOUT_SECONDS = 60
_VIST = "https://visionandlanguage.net/VIST/json_files"
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Source:
    """An archive that holds a dataset, or a part of one.

    Attributes:
        url: Its address.
        folder: Where it goes, below `--out`.
        members: The files to take out of it, or none if it is kept as it is.
        sha256: Its checksum, where its makers publish one.
    """

    url: str
    folder: str
    members: tuple[str, ...] = ()
    sha256: str | None = None

    @property
    def name(self) -> str:
        """The file name that the archive's address ends in."""
        return PurePosixPath(self.url).name


def _vist_source(abbreviation: str, kind: str) -> Source:
    return Source(
        url=f"{_VIST}/{kind}/{abbreviation.upper()}-with-labels.tar.gz",
        folder=f"vist/{abbreviation}",
        members=tuple(f"{split}.{kind}.json" for split in SPLITS),
    )


DATASETS = {
    "vist-text": [_vist_source("sis", "story-in-sequence"), _vist_source("dii", "description-in-isolation")],
    "conceptnet": [
        Source(
            url="https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz",
            folder="conceptnet",
        )
    ],
    "image-chat": [
        Source(
            url="http://parl.ai/downloads/image_chat/image_chat.tgz",
            folder="image_chat",
            members=("train.json", "valid.json", "test.json"),
            sha256="ad733e181de33f1085166bb7af17fcf228504bd48228ed8cc20c5e7a9fa5d259",
        )
    ],
}


def download(names: Collection[str], out: PathLike, mirror: str | None = None) -> list[Path]:
    """Fetches the named datasets, and returns their folders.

    A file that is there already is neither fetched nor replaced.

    Args:
        names: The datasets, as keys of `DATASETS`.
        out: The folder to lay them out in.
        mirror: The address of a folder that holds the same archives under the same names.
    """
    unknown = [name for name in names if name not in DATASETS]
    if unknown:
        raise UserError(f"no dataset is called {unknown[0]!r}; choose from {', '.join(DATASETS)}")
    if buckets.holds(out):
        raise UserError(f"--out {out}: must be a folder on a disk, which is where `vst prepare` reads its input")
    sources = [source for name in dict.fromkeys(names) for source in DATASETS[name]]
    for source in sources:
        folder = Path(out, source.folder)
        expected = source.members or (source.name,)
        missing = [name for name in expected if not (folder / name).exists()]
        if missing:
            url = f"{mirror.rstrip('/')}/{source.name}" if mirror else source.url
            _install(source, url, folder, missing)
    return [Path(out, source.folder) for source in sources]


def _install(source: Source, url: str, folder: Path, missing: list[str]) -> None:
    """Fetches an archive, and puts it or its `missing` members in `folder`."""
    scratch = folder / f".{source.name}.download"
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        archive = _fetch(source, url, scratch)
        _check_whole(archive)
        if source.members:
            _extract(archive, url, folder, missing)
        else:
            archive.replace(folder / archive.name)
    except (gzip.BadGzipFile, EOFError, zlib.error, tarfile.TarError) as error:
        raise UserError(f"{url}: is not a whole archive ({error})") from error
    finally:
        shutil.rmtree(scratch)


def _fetch(source: Source, url: str, scratch: Path) -> Path:
    """Downloads an archive into `scratch`, and returns its path."""
    _log.info("Fetching %s", url)
    fetcher = pooch.Pooch(
        path=scratch,
        base_url="",
        registry={source.name: source.sha256},
        urls={source.name: url},
        retry_if_failed=RETRIES,
    )
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=_DOWNLOAD_CHUNK_BYTES, timeout=_TIMEOUT_SECONDS)
        return Path(fetcher.fetch(source.name, downloader=downloader))
    except requests.RequestException as error:
        cause = root_cause(error) if error.response is None else f"HTTP {error.response.status_code}"
        raise UserError(
            f"{url}: not fetched in {1 + RETRIES} tries ({cause}); try again, or name a --mirror"
        ) from error
    except ValueError as error:
        raise UserError(f"{url}: does not have its published SHA-256, so it is damaged or another file") from error


def _check_whole(archive: Path) -> None:
    """Reads an archive to its end, where gzip tests its checksum. VIST and ConceptNet publish no other."""
    with gzip.open(archive) as stream:
        while stream.read(_READ_CHUNK_BYTES):
            pass


def _extract(archive: Path, url: str, folder: Path, wanted: list[str]) -> None:
    """Copies out plain files by name alone, so no path or link in an archive can lead anywhere."""
    with tarfile.open(archive) as tar:
        members = {PurePosixPath(member.name).name: member for member in tar if member.isreg()}
        for name in wanted:
            if name not in members or members[name].size > _MAX_UNPACKED_BYTES:
                raise UserError(f"{url}: holds no plain file {name} of a likely size")
        for name in wanted:
            with replacing(folder / name) as draft, draft.open("wb") as file:
                shutil.copyfileobj(tar.extractfile(members[name]), file)  # type: ignore[arg-type]
