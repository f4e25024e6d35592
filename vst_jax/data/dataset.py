"""The folder of prepared data: its manifest, what was learned from the corpus, and its splits."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import DataConfig
from vst_jax.config.settings import from_dict
from vst_jax.data.batches import Example
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import Part, read_manifest
from vst_jax.personas.table import Traits
from vst_jax.storage.files import PathLike, as_path, on_disk, write_json

FORMAT_VERSION = 2  # Version 1 had no `inputs`, and named local folders by their paths.
FOLDER = "prepared"
MANIFEST = "prepared.json"


def write_rest(folder: Path, parts: Mapping[str, Part], manifest: dict[str, Any]) -> None:
    for name, part in parts.items():
        part.save(folder / f"{name}.safetensors")
    write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION} | manifest)


@dataclasses.dataclass(frozen=True)
class Prepared:
    """A folder that `vst prepare` wrote."""

    folder: Path
    config: DataConfig
    takes_photos: bool
    fingerprint: str  # Of the training text and the vocabulary.
    fingerprints: dict[str, str]  # Of the base models that made the features and the tags.
    trained_albums: list[str]
    report: dict[str, dict[str, int]]
    lexicon: Lexicon
    inputs: str = ""  # The fingerprint of all that the features, tags and graph were made from.

    @classmethod
    def open(cls, data: PathLike) -> "Prepared":
        folder = as_path(data, FOLDER)
        keys = [spec.name for spec in dataclasses.fields(cls) if spec.name not in ("folder", "lexicon", "inputs")]
        manifest = read_manifest(folder / MANIFEST, FORMAT_VERSION, "prepared data; run `vst prepare` first", *keys)
        del manifest["format_version"]
        manifest["config"] = from_dict(DataConfig, manifest["config"])
        return cls(folder, lexicon=Lexicon.from_part(Part.load(on_disk(folder) / "lexicon.safetensors")), **manifest)

    @functools.cached_property
    def traits(self) -> Traits:
        part = Part.load(on_disk(self.folder) / "traits.safetensors")
        return Traits(part.words, **part.arrays)

    def has(self, split: str, kind: str = "stories") -> bool:
        return self.report.get(split, {}).get(kind, 0) > 0

    def split(self, split: str, kind: str = "stories") -> Sequence[Example]:
        """`kind` is "stories" or "utterances"."""
        if not self.has(split, kind):
            raise UserError(f"{self.folder.parent}: has no {split} {kind}")
        from vst_jax.data import records  # Only here, since `Inspector` must work where its libraries cannot be had.

        return records.Split(on_disk(self.folder) / kind, split)
