"""Keeps base weights on disk as they are used (merged, transposed and cast), so the next process only maps them."""

import contextlib
import hashlib
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from vst_jax.storage.files import cache_dir, file_identity, replacing
from vst_jax.types.trees import Params, PyTree

_SETS_KEPT = 6  # A model uses up to three sets of weights. Those used longest ago go first.
_SMALL = 20_000_000  # A checkpoint of fewer bytes is as quick to load as its copy.
_KEY_DIGITS = 24


def cached(base: Path, inputs: PyTree, make: Callable[[], Params]) -> Params:
    """Returns the result of `make`, from the cache if it is there.

    That result must depend only on the checkpoint in `base` and on `inputs`, a tree of arrays and strings.
    """
    sources = sorted(base.glob("*.safetensors"))
    if sum(path.stat().st_size for path in sources) < _SMALL:
        return make()
    key = _key(sources, inputs)
    folder = cache_dir() / "weights" / key
    # The entry may be missing or damaged, and NumPy fails on a damaged header in many ways.
    with contextlib.suppress(Exception):
        arrays = _read(folder)
        with contextlib.suppress(OSError):
            folder.touch()  # Eviction goes by the time of the last use.
        return arrays
    arrays = make()
    with contextlib.suppress(OSError):  # A cache that cannot be written only costs time.
        _write(folder, arrays)
        _evict_oldest(folder.parent)
    return arrays


def _key(sources: list[Path], inputs: PyTree) -> str:
    """Hashes all that the weights depend on, which includes the code that lays them out."""
    package = Path(__file__).parents[1]
    code = sorted([*package.glob("backbones/*.py"), *package.glob("nn/*.py")])
    identities = [file_identity(path) for path in sources + code]
    digest = hashlib.sha256(str(identities).encode())
    for leaf in jax.tree.leaves(inputs):
        digest.update(np.ascontiguousarray(leaf).data)
    return digest.hexdigest()[:_KEY_DIGITS]


def _evict_oldest(root: Path) -> None:
    # The cache may be in a folder of the user's, so only what is named like a key counts.
    entries = root.glob("[0-9a-f]" * _KEY_DIGITS)
    newest_first = sorted(entries, key=lambda path: -path.stat().st_mtime)
    for entry in newest_first[_SETS_KEPT:]:
        shutil.rmtree(entry)


def _checksum(flat: dict[str, np.ndarray]) -> str:
    checksum = 0
    for name, array in flat.items():
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape} {array.strides}".encode(), checksum)
        checksum = zlib.crc32(array.ravel("K").view(np.uint8).data, checksum)
    return str(checksum)


def _write(folder: Path, arrays: Params) -> None:
    """Writes a .npy file for each array, and an index with the checksum and each array's name and type.

    Unlike that of safetensors, a .npy file's data is aligned well enough for JAX to use it where it lies.
    """
    flat = {name: np.array(array, order="C", copy=None) for name, array in flatten_dict(arrays, sep=".").items()}
    with replacing(folder) as draft:
        draft.mkdir()
        for name, array in flat.items():
            np.save(draft / f"{name}.npy", array)
        lines = [_checksum(flat), *(f"{name} {array.dtype}" for name, array in flat.items())]
        (draft / "names").write_text("\n".join(lines))


def _read(folder: Path) -> Params:
    """Maps the arrays that `_write` stored into memory."""
    checksum, *lines = (folder / "names").read_text().splitlines()
    flat = {}
    for line in lines:
        name, dtype = line.split()
        mapped = np.load(folder / f"{name}.npy", mmap_mode="r")
        flat[name] = mapped.view(jnp.dtype(dtype), np.ndarray)  # A .npy file cannot record bfloat16 as a type.
    if _checksum(flat) != checksum:
        raise ValueError("the cached weights are damaged")
    return unflatten_dict(flat, sep=".")
