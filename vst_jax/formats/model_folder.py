"""Saving and loading a model folder: `model.json`, safetensors files and word lists, and no pickle."""

import dataclasses
import re
from pathlib import Path
from typing import Self

from vst_jax.backbones import hub
from vst_jax.config import Recipe
from vst_jax.config.model_names import portable_name
from vst_jax.config.settings import Marker, rename_models
from vst_jax.errors import UserError
from vst_jax.formats.manifests import FORMAT_VERSION, Manifest, read_manifest, stored_recipe
from vst_jax.formats.model_card import CARD, model_card
from vst_jax.formats.parts import Part
from vst_jax.storage import outputs
from vst_jax.storage.files import PathLike, as_path, on_disk, write_json

MANIFEST = "model.json"
STARTER = Path(__file__).parents[1] / "starter"  # The folder of the bundled models.
BUNDLED = ("default", "fast")  # The second is the first without its captioner.
_COPIES = "./base/"  # Base models that were local folders are copied here.
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?", re.ASCII)
_FETCHED = ("*.json", "*.safetensors", "*.txt")
_KEYS = ("recipe", "word_counts", "trained_albums", "takes_photos", "fingerprints")


def _is_bundled(model: PathLike) -> bool:
    """Says whether this is the name of a bundled model, and not that of a user's own model folder."""
    return isinstance(model, str) and model in BUNDLED and not Path(model, MANIFEST).exists()


def locate(model: PathLike) -> PathLike:
    """Returns the folder of a model that is given as a folder, by a bundled model's name, or by its id on the hub."""
    if _is_bundled(model):
        return STARTER
    # A name that begins with a folder which is here is a path, even if it is mistyped, and is never sent to the hub.
    if isinstance(model, str) and _HUB_ID.fullmatch(model) and not Path(model).parent.exists():
        return hub.snapshot(model, _FETCHED)
    return model


@dataclasses.dataclass
class ModelFolder:
    """A trained model as it is stored."""

    recipe: Recipe
    trained_albums: list[str]
    takes_photos: bool  # This is false if it learned from features or tags in files, which new photos do not have.
    parts: dict[str, Part]  # The lexicon, the selector and the writer, and any occasions, personas and classifier.
    fingerprints: dict[str, str]  # Those of the base models whose weights it depends on, by their roles.

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Writes a folder that can be moved and shared: it names no local path, and holds any local base model."""
        copies: dict[str, str] = {}

        def stored_name(name: str) -> str:
            if Path(name).is_dir():
                return copies.setdefault(name, f"{_COPIES}{len(copies)}")
            return hub.pinned(name)

        recipe = rename_models(self.recipe, stored_name, Marker.BASE_MODEL)
        recipe = rename_models(recipe, portable_name, Marker.EARLIER_MODEL)
        with outputs.folder(folder, MANIFEST, overwrite) as draft:
            for name, part in self.parts.items():
                part.save(draft / f"{name}.safetensors", self.recipe.saved_dtype)
            for source, copy in copies.items():
                hub.copy(Path(source), draft / copy)
            manifest = self._manifest(recipe)
            write_json(draft / MANIFEST, manifest)
            if not outputs.has_users_file(folder, CARD):
                (draft / CARD).write_text(model_card(recipe, manifest), encoding="utf-8")

    def _manifest(self, recipe: Recipe) -> Manifest:
        data = recipe.data
        bases = {"backbone": data.backbone, "siglip": data.siglip, "bert": data.bert}
        bases["captioner"] = recipe.captioner.base
        bases["writer"] = recipe.writer.base_model()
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
        """Reads a model of any released format version: from a disk, a bucket or the hub, or a bundled one by name."""
        model = cls._read(locate(folder))
        if folder == "fast" and _is_bundled(folder):
            model.recipe.captioner.base = ""
        return model

    @classmethod
    def _read(cls, folder: PathLike) -> Self:
        manifest_path = as_path(folder, MANIFEST)
        manifest = read_manifest(manifest_path, "a model folder", *_KEYS)
        recipe = stored_recipe(manifest_path, manifest)
        local = on_disk(folder)

        def located(name: str) -> str:
            return str(local.resolve() / name) if name.startswith(_COPIES) else name

        recipe = rename_models(recipe, located, Marker.BASE_MODEL)
        parts = {name: _load_part(local, name, count) for name, count in manifest["word_counts"].items()}
        return cls(recipe, manifest["trained_albums"], manifest["takes_photos"], parts, manifest["fingerprints"])


def _load_part(folder: Path, name: str, word_count: int) -> Part:
    part = Part.load(folder / f"{name}.safetensors")
    if not word_count:
        part.words = []  # A text file of its name is the user's.
    if len(part.words) != word_count:
        raise UserError(f"{folder / f'{name}.txt'}: should list {word_count} words; it is missing or damaged")
    return part
