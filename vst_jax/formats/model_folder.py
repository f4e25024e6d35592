"""Saving and loading a model folder: `model.json`, safetensors files and word lists, and no pickle."""

import dataclasses
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from vst_jax.backbones import hub
from vst_jax.config import Recipe
from vst_jax.config.settings import from_dict, portable, with_models
from vst_jax.errors import UserError
from vst_jax.storage import outputs
from vst_jax.storage.files import PathLike, as_path, on_disk, read_json, write_json
from vst_jax.types.trees import PyTree

FORMAT_VERSION = 2  # Version 1 named a local base model by its absolute path, which still opens.
MANIFEST = "model.json"
_BASES = "./base/"  # Copies of the base models that were local folders.
_KEYS = ("recipe", "word_counts", "trained_albums", "takes_photos", "fingerprints")
STARTER = Path(__file__).parents[1] / "starter"


@dataclasses.dataclass
class Part:
    """What one part of the pipeline has learned: `NAME.safetensors`, and `NAME.txt` if it has words."""

    arrays: PyTree = dataclasses.field(default_factory=dict)
    words: list[str] = dataclasses.field(default_factory=list)

    def save(self, path: Path, float_dtype: str = "float32") -> None:
        def stored(value: Any) -> np.ndarray:
            array = np.asarray(value)
            return np.asarray(array, float_dtype if array.dtype.kind == "f" else None, order="C")

        flat = {name: stored(value) for name, value in flatten_dict(self.arrays, sep="/").items()}
        # Unlike `save_file`, this follows the user's umask, so that others can read a shared model.
        path.write_bytes(safetensors.numpy.save(flat))
        if self.words:
            path.with_suffix(".txt").write_text("".join(f"{word}\n" for word in self.words), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            flat = safetensors.numpy.load_file(path)
        except (OSError, safetensors.SafetensorError) as error:
            raise UserError(f"{path}: missing or damaged ({error})") from error
        flat = {name: x.astype(np.float32, copy=False) if x.dtype.kind == "f" else x for name, x in flat.items()}
        words = path.with_suffix(".txt")
        return cls(unflatten_dict(flat, sep="/"), words.read_text("utf-8").splitlines() if words.exists() else [])


def read_manifest(path: Path, version: int, what: str, *keys: str) -> dict[str, Any]:
    """The JSON file that describes a stored folder, if this version of the package can read that folder."""
    if not path.is_file():
        raise UserError(f"{path}: not found, so this is not {what}")
    manifest = read_json(path)
    found = manifest.get("format_version") if isinstance(manifest, dict) else None
    if found is None:
        raise UserError(f"{path}: has no format version, so this is not {what}")
    if found not in range(1, version + 1):
        raise UserError(f"{path}: has format version {found}, and this vst_jax reads up to {version}; upgrade vst_jax")
    if lacking := [key for key in keys if key not in manifest]:
        raise UserError(f"{path}: has no {lacking[0]}, so it is damaged")
    return manifest


@dataclasses.dataclass
class ModelFolder:
    recipe: Recipe
    trained_albums: list[str]
    takes_photos: bool  # False if it learned from features or tags that came from files, which new photos lack.
    parts: dict[str, Part]
    fingerprints: dict[str, str]  # Of the base models whose weights it depends on, by their roles.

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Writes a folder that can be moved and shared: it names no local path, and holds any local base model."""
        copies: dict[str, str] = {}

        def stored_name(name: str) -> str:
            return copies.setdefault(name, f"{_BASES}{len(copies)}") if Path(name).is_dir() else hub.pinned(name)

        stored = with_models(self.recipe, stored_name)
        with outputs.folder(folder, MANIFEST, overwrite) as draft:
            for name, part in self.parts.items():
                part.save(draft / f"{name}.safetensors", self.recipe.saved_dtype)
            for source, copy in copies.items():
                hub.copy(Path(source), draft / copy)
            write_json(draft / MANIFEST, self._manifest(portable(stored, "earlier")))

    def _manifest(self, recipe: Recipe) -> dict[str, Any]:
        data, writer = recipe.data, recipe.writer
        bases = {"backbone": data.backbone, "siglip": data.siglip, "bert": data.bert, "writer": writer.base}
        return {
            "format_version": FORMAT_VERSION,
            "base_models": {role: name for role, name in bases.items() if name},
            "fingerprints": self.fingerprints,
            "recipe": dataclasses.asdict(recipe),
            "takes_photos": self.takes_photos,
            "word_counts": {name: len(part.words) for name, part in self.parts.items()},
            "trained_albums": sorted(self.trained_albums),
        }

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        manifest = read_manifest(as_path(folder, MANIFEST), FORMAT_VERSION, "a model folder", *_KEYS)
        folder, parts = on_disk(folder), {}
        for name, count in manifest["word_counts"].items():
            parts[name] = Part.load(Path(folder, f"{name}.safetensors"))
            if not count:  # A text file of its name is not ours.
                parts[name].words = []
            if len(parts[name].words) != count:
                raise UserError(f"{Path(folder, f'{name}.txt')}: should list {count} words; it is missing or damaged")
        recipe = with_models(
            from_dict(Recipe, manifest["recipe"]),
            lambda name: str(folder.resolve() / name) if name.startswith(_BASES) else name,
        )
        return cls(recipe, manifest["trained_albums"], manifest["takes_photos"], parts, manifest["fingerprints"])
