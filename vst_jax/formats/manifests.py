"""The JSON file that describes a model folder, prepared data or a workdir."""

from pathlib import Path
from typing import Any

from vst_jax.config import Recipe
from vst_jax.config.settings import parse
from vst_jax.errors import UserError
from vst_jax.formats import migrations
from vst_jax.storage.files import read_json

FORMAT_VERSION = 3  # All three formats share it.
Manifest = dict[str, Any]


def read_manifest(path: Path, what: str, *keys: str) -> Manifest:
    """Reads a stored folder's manifest, or refuses a folder that this version cannot read.

    Args:
        path: The JSON file.
        what: What the folder should be, for the message, such as "a workdir".
        keys: The entries that the manifest must have.
    """
    if not path.is_file():
        raise UserError(f"{path}: not found, so this is not {what}")
    manifest = read_json(path)
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if version is None:
        raise UserError(f"{path}: has no format version, so this is not {what}")
    if version not in range(1, FORMAT_VERSION + 1):
        raise UserError(
            f"{path}: has format version {version}, and this vst_jax reads up to {FORMAT_VERSION}; upgrade vst_jax"
        )
    for key in keys:
        if key not in manifest:
            raise UserError(f"{path}: has no {key}, so it is damaged")
    return manifest


def stored_recipe(path: Path, manifest: Manifest) -> Recipe:
    """Returns the recipe in the manifest that was read from `path`, whichever version wrote it."""
    values = manifest["recipe"]
    if manifest["format_version"] < migrations.FIRST_WITH_KINDS:
        try:
            values = migrations.split_by_kind(values)
        except (KeyError, TypeError) as error:
            raise UserError(f"{path}: its recipe is damaged ({error})") from error
    return parse(Recipe, values, f"{path}: recipe")
