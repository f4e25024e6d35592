"""Finds a base model's folder: on a disk, in a bucket, or in the Hugging Face cache, which it fills and mends."""

import fnmatch
import functools
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from vst_jax.errors import UserError, root_cause
from vst_jax.storage import buckets
from vst_jax.storage.files import file_identity, on_disk, write_json

_FETCHED = ("*.json", "model.safetensors", "model-*.safetensors")
_CONFIGS = ("config.json", "preprocessor_config.json", "tokenizer_config.json")
# A name with no `@REVISION` stands for these. Stored models rely on them, so an entry is never changed.
REVISIONS = {
    "HuggingFaceTB/SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "HuggingFaceTB/SmolVLM-256M-Instruct": "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
    "HuggingFaceTB/SmolVLM-500M-Instruct": "753c1752602b5e739af7a7fa6947a635051897a3",
    "facebook/bart-base": "aadd2ab0ae0c8268c7c9693540e9904811f36177",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
}
_INDEX = "model.safetensors.index.json"


def locate(name: str, *needed: str) -> Path:
    """Returns the folder of a base model, given as a folder, a hub name, or `NAME@REVISION`.

    `needed` names the files that the caller reads beside the config and the weights. If the cache has them all, and
    whole, there is no network call.
    """
    if buckets.holds(name):
        return on_disk(name)
    if Path(name).is_dir():
        return Path(name)
    repository, revision = _split(name)
    shelf = os.environ.get("VST_JAX_MODELS")
    if shelf and Path(shelf, Path(repository).name).is_dir():
        return Path(shelf, Path(repository).name)
    folder = _cached(repository, revision)
    if folder and _is_complete(folder, needed):
        return folder
    try:
        return _fetch(repository, revision)
    except Exception as error:  # The hub client's errors, and its HTTP library's, share no base class.
        raise UserError(
            f"base model {name}: not a folder, not whole in the cache, and not fetched from the Hugging Face hub "
            f"({_cause(error)}); run `hf download {repository} --revision {revision}` with a network, or set "
            f"VST_JAX_MODELS to a folder that holds {Path(repository).name}/"
        ) from error


def snapshot(name: str, patterns: Sequence[str]) -> Path:
    """Returns a cached copy of the files of `NAME` or `NAME@REVISION` that fit some patterns, at any depth."""
    from huggingface_hub import snapshot_download

    repository, revision = _split(name)
    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=list(patterns)))
    except Exception as error:  # The hub client's errors, and its HTTP library's, share no base class.
        raise UserError(
            f"{name}: is not a model folder, and was not fetched from the Hugging Face hub ({_cause(error)})"
        ) from error


def pinned(name: str) -> str:
    """Returns a hub name with the commit that it stands for here, if that is known. Any other name stays as it is."""
    if not name or buckets.holds(name) or Path(name).is_dir():
        return name
    repository, revision = _split(name)
    if folder := _cached(repository, revision):
        revision = folder.name
    return name if revision == "main" else f"{repository}@{revision}"


def files_in(folder: Path) -> list[Path]:
    """Returns all the files that are ever read of a base model."""
    patterns = (*_CONFIGS, "tokenizer.json", "model*.safetensors")
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def copy(source: Path, target: Path) -> None:
    """Copies a base model, without the paths that transformers notes in its configs when it saves one."""

    def without_paths(config: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in config.items() if not key.endswith(("name_or_path", "_file"))}

    target.mkdir(parents=True)
    for path in files_in(source):
        if path.name in _CONFIGS:
            write_json(target / path.name, json.loads(path.read_bytes(), object_hook=without_paths))
        else:
            shutil.copyfile(path, target / path.name)


def _split(name: str) -> tuple[str, str]:
    """Returns the repository and the revision that a hub name stands for."""
    repository, _, revision = name.partition("@")
    return repository, revision or REVISIONS.get(repository, "main")


def _cached(repository: str, revision: str) -> Path | None:
    """Returns the revision's folder in the Hugging Face cache, if at least its config is there."""
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        config = try_to_load_from_cache(repository, "config.json", revision=revision)
    except HFValidationError:  # The name is a path to a folder that is not there.
        return None
    return Path(config).parent if isinstance(config, str) else None


def _is_complete(folder: Path, needed: tuple[str, ...]) -> bool:
    """Says whether the config, the `needed` files and every shard of the weights are there and whole."""
    weights = {"model.safetensors"}
    if _is_whole(folder / _INDEX):
        weights = set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values())
    return all(_is_whole(folder / name) for name in ("config.json", *needed, *weights))


def _is_whole(path: Path) -> bool:
    return path.is_file() and _parses(path, file_identity(path))


@functools.cache
def _parses(path: Path, identity: str) -> bool:
    """Says whether a file can be parsed. Its `identity` is an argument so that a mended file is looked at again."""
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        else:
            safe_open(path, "np")
    except (ValueError, SafetensorError):
        return False
    return True


def _fetch(repository: str, revision: str) -> Path:
    """Downloads a model's files, and downloads the damaged ones anew.

    It goes file by file, since `snapshot_download` answers a failure with whatever part of the model is cached.
    """
    from huggingface_hub import HfApi, hf_hub_download

    download = functools.partial(hf_hub_download, repository, revision=revision)
    for file in HfApi().model_info(repository, revision=revision).siblings or ():
        name = file.rfilename
        if "/" not in name and any(fnmatch.fnmatch(name, pattern) for pattern in _FETCHED):
            path = Path(download(name))
            if not _is_whole(path):
                download(name, force_download=True)
    return Path(download("config.json")).parent


def _cause(error: BaseException) -> str:
    proxies = [name for name in ("HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy") if os.environ.get(name)]
    return root_cause(error) + (f"; {proxies[0]} names a proxy" if proxies else "")
