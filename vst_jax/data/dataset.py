"""The folder of prepared data: its manifest, what was learned from the corpus, and its splits."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Self

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import DataConfig
from vst_jax.config.settings import parse
from vst_jax.errors import UserError
from vst_jax.formats.manifests import FORMAT_VERSION, Manifest, read_manifest
from vst_jax.formats.parts import Part
from vst_jax.personas.table import Traits
from vst_jax.storage.files import PathLike, as_path, on_disk, write_json
from vst_jax.types.examples import Example, Utterance

FOLDER = "prepared"
MANIFEST = "prepared.json"
_KEYS = ("config", "takes_photos", "fingerprint", "fingerprints", "trained_albums", "report")
Kind = Literal["stories", "utterances"]


def write_parts_and_manifest(folder: Path, parts: Mapping[str, Part], manifest: Manifest) -> None:
    """Writes all of a prepared folder but its splits."""
    for name, part in parts.items():
        part.save(folder / f"{name}.safetensors")
    write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION} | manifest)


@dataclasses.dataclass(frozen=True)
class Prepared:
    """A folder that `vst prepare` wrote."""

    folder: Path
    config: DataConfig
    takes_photos: bool  # This is false if the features or the tags came from files.
    fingerprint: str  # The fingerprint of the training text and the vocabulary.
    fingerprints: dict[str, str]  # Those of the base models that made the features and the tags.
    trained_albums: list[str]
    report: dict[str, dict[str, int]]  # For each split, the counts of what was found and what was left out.
    lexicon: Lexicon
    inputs: str  # The fingerprint of all that the features, tags and graph came from. Format version 1 has none.

    @classmethod
    def open(cls, data: PathLike) -> Self:
        """Opens the folder that was given to `vst prepare` as `--data`."""
        folder = as_path(data, FOLDER)
        manifest = read_manifest(folder / MANIFEST, "prepared data; run `vst prepare` first", *_KEYS)
        fields = {key: manifest[key] for key in _KEYS}
        fields["config"] = parse(DataConfig, manifest["config"], f"{folder / MANIFEST}: config")
        lexicon = Lexicon.from_part(Part.load(on_disk(folder) / "lexicon.safetensors"))
        return cls(folder, lexicon=lexicon, inputs=manifest.get("inputs", ""), **fields)

    @functools.cached_property
    def traits(self) -> Traits:
        """Image-Chat's traits, as its training utterances have them."""
        part = Part.load(on_disk(self.folder) / "traits.safetensors")
        return Traits(part.words, **part.arrays)

    def carried_parts(self) -> dict[str, Part]:
        """Returns what a model takes over from its data: the lexicon, and any occasions."""
        parts = {"lexicon": self.lexicon.to_part()}
        occasions = on_disk(self.folder) / "occasions.safetensors"
        if occasions.exists():
            parts["occasions"] = Part.load(occasions)
        return parts

    def has(self, split: str, kind: Kind = "stories") -> bool:
        """Says whether a split has any stories, or any utterances."""
        return self.report.get(split, {}).get(kind, 0) > 0

    def _location(self, split: str, kind: Kind) -> Path:
        if not self.has(split, kind):
            raise UserError(f"{self.folder.parent}: has no {split} {kind}")
        return on_disk(self.folder) / kind

    # These two import `records` late, since `Inspector` must work where its libraries cannot be installed.

    def split(self, split: str) -> Sequence[Example]:
        """Returns the stories of "train", "val" or "test", each of which is read when it is asked for."""
        from vst_jax.data import records

        return records.StoredSplit(self._location(split, "stories"), split, records.example_from)

    def utterances(self, split: str) -> Sequence[Utterance]:
        """Returns Image-Chat's utterances of a split, each of which is read when it is asked for."""
        from vst_jax.data import records

        return records.StoredSplit(self._location(split, "utterances"), split, records.utterance_from)
