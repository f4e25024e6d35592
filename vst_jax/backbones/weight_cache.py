"""Base weights as they are used, merged, transposed and cast, kept on disk so that the next process only maps them."""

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
from vst_jax.types.trees import PyTree

_KEPT = 6  # Sets of weights, of which a model uses two. Those used longest ago go first.
_SMALL = 20_000_000  # Bytes of a checkpoint that is as quick to load as its copy.


def cached(base: Path, inputs: PyTree, make: Callable[[], PyTree]) -> PyTree:
    """What `make` works out from the checkpoint in `base` and from `inputs`, a tree of arrays and strings."""
    sources = sorted(base.glob("*.safetensors"))
    if sum(path.stat().st_size for path in sources) < _SMALL:
        return make()
    # The code that lays the weights out is a source too.
    package = Path(__file__).parents[1]
    code = sorted([*package.glob("backbones/*.py"), *package.glob("nn/*.py")])
    digest = hashlib.sha256(str([*map(file_identity, [*sources, *code])]).encode())
    for leaf in jax.tree.leaves(inputs):
        digest.update(np.ascontiguousarray(leaf).data)
    folder = cache_dir() / "weights" / digest.hexdigest()[:24]
    with contextlib.suppress(Exception):  # Not there, or damaged. NumPy fails on a damaged header in many ways.
        arrays = _read(folder)
        with contextlib.suppress(OSError):
            folder.touch()
        return arrays
    arrays = make()
    with contextlib.suppress(OSError):  # A cache that cannot be written only costs time.
        _write(folder, arrays)
        entries = folder.parent.glob("[0-9a-f]" * len(folder.name))  # The cache may be in a folder of the user's.
        for old in sorted(entries, key=lambda path: -path.stat().st_mtime)[_KEPT:]:
            shutil.rmtree(old)
    return arrays


def _checksum(flat: dict[str, np.ndarray]) -> str:
    checksum = 0
    for name, array in flat.items():
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape} {array.strides}".encode(), checksum)
        checksum = zlib.crc32(array.ravel("K").view(np.uint8).data, checksum)
    return str(checksum)


def _write(folder: Path, arrays: PyTree) -> None:
    """As .npy files, since unlike safetensors their data is aligned well enough for JAX to use it where it lies."""
    flat = {name: np.array(array, order="C", copy=None) for name, array in flatten_dict(arrays, sep=".").items()}
    with replacing(folder) as draft:
        draft.mkdir()
        for name, array in flat.items():
            np.save(draft / f"{name}.npy", array)
        lines = [_checksum(flat), *(f"{name} {array.dtype}" for name, array in flat.items())]
        (draft / "names").write_text("\n".join(lines))


def _read(folder: Path) -> PyTree:
    checksum, *lines = (folder / "names").read_text().splitlines()
    flat = {
        name: np.load(folder / f"{name}.npy", "r").view(jnp.dtype(kind), np.ndarray)
        for name, kind in map(str.split, lines)
    }
    if _checksum(flat) != checksum:
        raise ValueError("the cached weights are damaged")
    return unflatten_dict(flat, sep=".")
