"""Loads a Hugging Face checkpoint strictly: a missing, unused or misshapen tensor is an error."""

import contextlib
import dataclasses
import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError, safe_open

from vst_jax.backbones import hub
from vst_jax.errors import UserError
from vst_jax.types.trees import Params


def fingerprint(name: str) -> str:
    """Returns a hash that identifies a base model's weights.

    It covers only a corner of each matrix, so that it is quick. A copy that is sharded or named otherwise has the same.
    """
    corners = set()
    for path in hub.locate(name).glob("model*.safetensors"):
        with _open(path) as file:
            for tensor in map(file.get_slice, file.keys()):
                shape = tensor.get_shape()
                if len(shape) > 1 and shape[0] > 1:
                    first_row = np.asarray(tensor[:1], np.float16).ravel()
                    corners.add(first_row[:8].tobytes())
    return hashlib.sha256(b"".join(sorted(corners))).hexdigest()[:16]


def features_are_siglips(fingerprints: Mapping[str, str]) -> bool:
    """Says whether the photo features lie in the space of the tags. Their width does not say: many models have 768."""
    return fingerprints.get("backbone") == fingerprints["siglip"]


def check(name: str, fingerprints: Mapping[str, str], role: str) -> None:
    """Refuses a base model whose fingerprint differs from the one that is recorded for its role, if one is."""
    if role in fingerprints and fingerprint(name) != fingerprints[role]:
        raise UserError(f"base model {name}: {hub.locate(name)} holds other weights than this model was trained on")


def _open(path: Path) -> Any:
    try:
        return safe_open(path, "np")
    except SafetensorError as error:
        raise UserError(f"{path}: not a whole safetensors file ({error})") from error


@dataclasses.dataclass(frozen=True)
class Source:
    """The tensors of a checkpoint that hold one parameter, once joined along their first axis and laid out as ours."""

    names: Sequence[str]
    stored_shape: tuple[int, ...]  # The tensors have this shape once they are joined.
    axes: tuple[int, ...]  # This transposition turns the checkpoint's order of axes into ours.
    optional: bool = False  # An optional parameter is zeros if the checkpoint lacks it.
    sizes: tuple[int, ...] = ()  # The length of each tensor's first axis, if they differ.

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each tensor."""
        sizes = self.sizes or [self.stored_shape[0] // len(self.names)] * len(self.names)
        return [(size, *self.stored_shape[1:]) for size in sizes]


class Layout:
    """The names that one architecture's parameters have in its checkpoints."""

    prefix = ""  # Some checkpoints put this before every name.
    ignored = ""  # This pattern matches the tensors of the parts that we do not run.
    copies: tuple[tuple[str, str], ...] = ()  # Each pair names a tied tensor and its original.

    def name(self, stored: str) -> str:
        """Returns a stored tensor's name in the form that `source` uses."""
        return stored.removeprefix(self.prefix)

    def source(self, path: tuple[str, ...], shape: tuple[int, ...]) -> Source:
        """Says where the parameter with this path and shape lies in a checkpoint."""
        raise NotImplementedError


class _Checkpoint:
    """The tensors of a folder's safetensors files that have not been taken yet, by their names in a layout."""

    def __init__(self, folder: Path, layout: Layout, open_files: contextlib.ExitStack) -> None:
        self._folder = folder
        self._layout = layout
        self._tensors: dict[str, tuple[Any, str]] = {}  # A value holds the tensor's file and its name there.
        for path in sorted(folder.glob("model*.safetensors")):
            file = open_files.enter_context(_open(path))
            for stored_name in file.keys():  # noqa: SIM118
                self._tensors[layout.name(stored_name)] = (file, stored_name)
        if not self._tensors:
            raise UserError(f"{folder}: holds no model.safetensors, and no pytorch_model.bin")

    def merge_copies(self) -> None:
        """Leaves one tensor of each tied set, under the name of the original."""
        for copy, original in self._layout.copies:
            if copy not in self._tensors:
                continue
            if original in self._tensors and not np.array_equal(self._read(copy), self._read(original)):
                raise UserError(f"{self._folder}: tensor {copy} should equal {original}, and does not")
            self._tensors.setdefault(original, self._tensors.pop(copy))

    def take(self, source: Source) -> list[np.ndarray]:
        """Reads the tensors of one parameter, and counts them as used."""
        parts = []
        for name, wanted in zip(source.names, source.shapes, strict=True):
            if name in self._tensors:
                part = self._read(name)
                del self._tensors[name]
            elif source.optional:
                part = np.zeros(wanted, np.float32)
            else:
                raise UserError(f"{self._folder}: tensor {name} is missing")
            if part.shape != wanted:
                raise UserError(f"{self._folder}: tensor {name} has shape {part.shape}, not {wanted}")
            parts.append(part)
        return parts

    def unused(self) -> list[str]:
        """Returns the names of the tensors that were not taken, and that the layout does not ignore."""
        return [name for name in self._tensors if not re.fullmatch(self._layout.ignored, name)]

    def _read(self, name: str) -> np.ndarray:
        file, stored_name = self._tensors[name]
        return file.get_tensor(stored_name).astype(np.float32, copy=False)


def load(folder: Path, template: Params, layout: Layout) -> Params:
    """Fills `template`, a tree of shapes, with float32 arrays from the folder's safetensors files."""
    params = {}
    with contextlib.ExitStack() as open_files:
        checkpoint = _Checkpoint(folder, layout, open_files)
        checkpoint.merge_copies()
        for path, leaf in flatten_dict(template).items():
            source = layout.source(path, leaf.shape)
            params[path] = _arrange(checkpoint.take(source), source.axes, leaf.shape)
    unused = checkpoint.unused()
    if unused:
        raise UserError(f"{folder}: tensor {unused[0]} is not used by this architecture ({len(unused)} such in all)")
    return unflatten_dict(params)


@jax.jit(static_argnums=(1, 2))
def _arrange(parts: list[jax.Array], axes: tuple[int, ...], shape: tuple[int, ...]) -> jax.Array:
    # XLA transposes several times faster than NumPy, and does so while the next tensor is read.
    return jax.numpy.concatenate(parts).transpose(axes).reshape(shape)


def export(params: Params, layout: Layout) -> dict[str, np.ndarray]:
    """Returns the tensors of a checkpoint that holds `params`. It is the inverse of `load`."""
    tensors: dict[str, np.ndarray] = {}
    for path, value in flatten_dict(params).items():
        source = layout.source(path, value.shape)
        transposed_shape = [source.stored_shape[axis] for axis in source.axes]
        joined = np.asarray(value).reshape(transposed_shape).transpose(np.argsort(source.axes))
        ends = np.cumsum([shape[0] for shape in source.shapes])
        for name, part in zip(source.names, np.split(joined, ends[:-1]), strict=True):
            tensors[name] = np.ascontiguousarray(part)
    return tensors
