"""Finds a base model's folder: on a disk, in a bucket, or in the Hugging Face cache, which it fills and mends."""

import fnmatch
import functools
import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from vst_jax.backbones import torch_files
from vst_jax.errors import UserError, root_cause
from vst_jax.storage import buckets
from vst_jax.storage.files import cache_dir, file_identity, on_disk, replacing, write_json

_SAFETENSORS = ("model.safetensors", "model-*.safetensors")
_TORCH_FILES = "pytorch_model*.bin"  # These are read only if a model has no safetensors.
_CONFIGS = ("config.json", "preprocessor_config.json", "tokenizer_config.json")
# A name with no `@REVISION` stands for these. Stored models rely on them, so an entry is never changed.
REVISIONS = {
    "HuggingFaceTB/SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "HuggingFaceTB/SmolVLM-256M-Instruct": "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
    "HuggingFaceTB/SmolVLM-500M-Instruct": "753c1752602b5e739af7a7fa6947a635051897a3",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "facebook/bart-base": "aadd2ab0ae0c8268c7c9693540e9904811f36177",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
}


def locate(name: str, *needed: str) -> Path:
    """Returns the folder of a base model, given as a folder, a hub name, or `NAME@REVISION`.

    `needed` names the files that the caller reads beside the config and the weights. If the cache has them all, and
    whole, there is no network call. A model that has only PyTorch's files is converted, into our own cache.
    """
    folder = _find(name, needed)
    if any(folder.glob("model*.safetensors")) or not any(folder.glob(_TORCH_FILES)):
        return folder
    return _converted(folder)


def _converted(folder: Path) -> Path:
    """Returns a cached copy of a base model, with safetensors in the place of PyTorch's files."""
    sources = sorted(folder.glob(_TORCH_FILES))
    identity = [*map(file_identity, [*sources, *files_in(folder)])]
    target = cache_dir() / "converted" / hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]
    names = [source.with_suffix(".safetensors").name.removeprefix("pytorch_") for source in sources]
    with filelock.FileLock(target.with_suffix(".lock")):
        if not all(_is_whole(target / name) for name in ("config.json", *names)):
            with replacing(target) as draft:
                copy(folder, draft)
                for source, name in zip(sources, names, strict=True):
                    tensors = {key: np.asarray(tensor, order="C") for key, tensor in torch_files.read(source).items()}
                    safetensors.numpy.save_file(tensors, draft / name)
    return target


def _find(name: str, needed: tuple[str, ...]) -> Path:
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
    has_weights = any(
        all(map(_is_whole, _shards(folder / name))) for name in ("model.safetensors", "pytorch_model.bin")
    )
    return has_weights and all(_is_whole(folder / name) for name in ("config.json", *needed))


def _shards(weights: Path) -> set[Path]:
    """Returns the files that a file of weights is divided into, if it has an index, and else that file."""
    index = weights.with_name(f"{weights.name}.index.json")
    if not _is_whole(index):
        return {weights}
    return {weights.with_name(name) for name in json.loads(index.read_bytes())["weight_map"].values()}


def _is_whole(path: Path) -> bool:
    return path.is_file() and _parses(path, file_identity(path))


@functools.cache
def _parses(path: Path, identity: str) -> bool:
    """Says whether a file can be parsed. Its `identity` is an argument so that a mended file is looked at again."""
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".bin":
            torch_files.read(path)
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
    files = HfApi().model_info(repository, revision=revision).siblings or ()
    names = [file.rfilename for file in files if "/" not in file.rfilename]
    weights = [name for pattern in _SAFETENSORS for name in fnmatch.filter(names, pattern)]
    for name in fnmatch.filter(names, "*.json") + (weights or fnmatch.filter(names, _TORCH_FILES)):
        if not _is_whole(Path(download(name))):
            download(name, force_download=True)
    return Path(download("config.json")).parent


def _cause(error: BaseException) -> str:
    proxies = [name for name in ("HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy") if os.environ.get(name)]
    return root_cause(error) + (f"; {proxies[0]} names a proxy" if proxies else "")
