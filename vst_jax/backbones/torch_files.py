"""Reads the tensors of a `pytorch_model.bin`, without PyTorch and without running any code that the file names.

Such a file is a pickle that describes each tensor as a view of a storage, and those storages' bytes. Since PyTorch 1.6
they lie in a zip archive. Before that, they follow one another.
"""

import collections
import math
import pickle
import zipfile
from pathlib import Path
from typing import IO, NamedTuple, override

import ml_dtypes
import numpy as np

from vst_jax.errors import UserError

_STORAGE_TYPES = {
    "DoubleStorage": np.dtype("<f8"),
    "FloatStorage": np.dtype("<f4"),
    "HalfStorage": np.dtype("<f2"),
    "BFloat16Storage": np.dtype(ml_dtypes.bfloat16),
    "LongStorage": np.dtype("<i8"),
    "IntStorage": np.dtype("<i4"),
    "ByteStorage": np.dtype("u1"),
    "BoolStorage": np.dtype("?"),
}
_OLD_HEADERS = 3  # The old format begins with pickles of a magic number, a version, and the sizes of C's types.
_COUNT_BYTES = 8  # There, each storage begins with its number of elements.


class _Storage(NamedTuple):
    key: str
    dtype: np.dtype
    size: int


class _View(NamedTuple):
    """A tensor's place in its storage, counted in elements."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def of(self, data: bytes) -> np.ndarray:
        """Returns the tensor. NumPy refuses one that reaches outside the data."""
        width = self.storage.dtype.itemsize
        if math.prod(self.shape) * width > len(data):
            raise ValueError("a tensor is larger than its storage")
        strides = [stride * width for stride in self.strides]
        return np.ndarray(self.shape, self.storage.dtype, data, self.offset * width, strides)


class _Unpickler(pickle.Unpickler):
    """Knows the few names that a dictionary of tensors needs, and gives a harmless stand-in for each."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.storages: dict[str, _Storage] = {}

    @override
    def find_class(self, module: str, name: str) -> object:
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda storage, offset, shape, strides, *_: _View(storage, offset, shape, strides)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch", _ if name in _STORAGE_TYPES:
                return name
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not run")

    @override
    def persistent_load(self, pid: tuple[str, str, str, str, int]) -> _Storage:
        _, storage_type, key, _device, size = pid[:5]
        return self.storages.setdefault(key, _Storage(key, _STORAGE_TYPES[storage_type], size))


def read(path: Path) -> dict[str, np.ndarray]:
    """Returns a file's tensors by their names."""
    try:
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
            file.seek(0)
            views, data = _read_archive(file) if is_zip else _read_old_format(file)
        return {name: view.of(data[view.storage.key]) for name, view in views.items()}
    except Exception as error:  # A damaged pickle can raise anything.
        raise UserError(f"{path}: not a whole PyTorch file of tensors alone ({error})") from error


def _read_archive(file: IO[bytes]) -> tuple[dict[str, _View], dict[str, bytes]]:
    with zipfile.ZipFile(file) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise ValueError("PyTorch does not compress its files")
        [folder] = [name.removesuffix("data.pkl") for name in archive.namelist() if name.endswith("/data.pkl")]
        unpickler = _Unpickler(archive.open(f"{folder}data.pkl"))
        views = unpickler.load()
        return views, {key: archive.read(f"{folder}data/{key}") for key in unpickler.storages}


def _read_old_format(file: IO[bytes]) -> tuple[dict[str, _View], dict[str, bytes]]:
    for _ in range(_OLD_HEADERS):
        _Unpickler(file).load()
    unpickler = _Unpickler(file)
    views = unpickler.load()
    data = {}
    for key in _Unpickler(file).load():
        storage = unpickler.storages[key]
        file.read(_COUNT_BYTES)
        data[key] = file.read(storage.size * storage.dtype.itemsize)
    return views, data
