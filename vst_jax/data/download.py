"""`vst download`: fetches the public datasets, and lays them out as `vst prepare` reads them."""

import dataclasses
import gzip
import logging
import shutil
import tarfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import pooch
import requests

from vst_jax.config import SPLITS
from vst_jax.errors import UserError, root_cause
from vst_jax.storage import buckets
from vst_jax.storage.files import PathLike, replacing

RETRIES = 4
_LARGEST = 4 << 30  # Bytes of one unpacked file; the real ones are under a tenth of that.
_VIST = "https://visionandlanguage.net/VIST/json_files"


@dataclasses.dataclass(frozen=True)
class Source:
    url: str
    folder: str  # Below `--out`.
    members: tuple[str, ...] = ()  # The files to take out of an archive; none, if it is kept as it is.
    sha256: str | None = None  # Where its makers publish one.

    @property
    def name(self) -> str:
        return PurePosixPath(self.url).name


DATASETS = {
    "vist-text": [
        Source(
            f"{_VIST}/{kind}/{short.upper()}-with-labels.tar.gz",
            f"vist/{short}",
            tuple(f"{split}.{kind}.json" for split in SPLITS),
        )
        for short, kind in (("sis", "story-in-sequence"), ("dii", "description-in-isolation"))
    ],
    "conceptnet": [
        Source(
            "https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz", "conceptnet"
        )
    ],
    "image-chat": [
        Source(
            "http://parl.ai/downloads/image_chat/image_chat.tgz",
            "image_chat",
            ("train.json", "valid.json", "test.json"),
            "ad733e181de33f1085166bb7af17fcf228504bd48228ed8cc20c5e7a9fa5d259",
        )
    ],
}


def download(names: Iterable[str], out: PathLike, mirror: str | None = None) -> list[Path]:
    """Returns the folders. A file that is there already is neither fetched nor replaced.

    `mirror` is the address of a folder that holds the same archives under the same names.
    """
    if unknown := [name for name in names if name not in DATASETS]:
        raise UserError(f"no dataset is called {unknown[0]!r}; choose from {', '.join(DATASETS)}")
    if buckets.holds(out):
        raise UserError(f"--out {out}: must be a folder on a disk, which is where `vst prepare` reads its input")
    sources = [source for name in dict.fromkeys(names) for source in DATASETS[name]]
    for source in sources:
        folder = Path(out, source.folder)
        if missing := [name for name in source.members or [source.name] if not (folder / name).exists()]:
            _fetch(source, f"{mirror.rstrip('/')}/{source.name}" if mirror else source.url, folder, missing)
    return [Path(out, source.folder) for source in sources]


def _fetch(source: Source, url: str, folder: Path, missing: list[str]) -> None:
    scratch = folder / f".{source.name}.download"
    scratch.mkdir(parents=True, exist_ok=True)
    logging.getLogger(__name__).info("Fetching %s", url)
    fetcher = pooch.Pooch(scratch, "", {source.name: source.sha256}, {source.name: url}, RETRIES)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        archive = Path(fetcher.fetch(source.name, downloader=pooch.HTTPDownloader(True, 1 << 20, timeout=60)))
    except requests.RequestException as error:
        cause = root_cause(error) if error.response is None else f"HTTP {error.response.status_code}"
        raise UserError(
            f"{url}: not fetched in {1 + RETRIES} tries ({cause}); try again, or name a --mirror"
        ) from error
    except ValueError as error:
        raise UserError(f"{url}: does not have its published SHA-256, so it is damaged or another file") from error
    else:
        _unpack(archive, url, folder, missing if source.members else [])
    finally:
        shutil.rmtree(scratch)


def _unpack(archive: Path, url: str, folder: Path, wanted: list[str]) -> None:
    """Copies out plain files by name alone, so no path or link in an archive can lead anywhere."""
    try:
        with gzip.open(archive) as stream:
            while stream.read(1 << 24):  # Its checksum comes last, and VIST and ConceptNet publish no other.
                pass
        if not wanted:
            archive.replace(folder / archive.name)
            return
        with tarfile.open(archive) as tar:
            members = {PurePosixPath(member.name).name: member for member in tar if member.isreg()}
            for name in wanted:
                if name not in members or members[name].size > _LARGEST:
                    raise UserError(f"{url}: holds no plain file {name} of a likely size")
            for name in wanted:
                with replacing(folder / name) as draft, draft.open("wb") as file:
                    shutil.copyfileobj(tar.extractfile(members[name]), file)  # type: ignore[arg-type]
    except (gzip.BadGzipFile, EOFError, zlib.error, tarfile.TarError) as error:
        raise UserError(f"{url}: is not a whole archive ({error})") from error
