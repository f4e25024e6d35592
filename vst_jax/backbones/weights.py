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
from vst_jax.types.trees import PyTree


def fingerprint(name: str) -> str:
    """Of a corner of each matrix, so that it is quick, and the same for a copy that is sharded or named otherwise."""
    corners = set()
    for path in hub.locate(name).glob("model*.safetensors"):
        with _open(path) as file:
            for tensor in map(file.get_slice, file.keys()):
                if len(shape := tensor.get_shape()) > 1 and shape[0] > 1:
                    corners.add(np.asarray(tensor[:1], np.float16).ravel()[:8].tobytes())
    return hashlib.sha256(b"".join(sorted(corners))).hexdigest()[:16]


def features_are_siglips(fingerprints: Mapping[str, str]) -> bool:
    """Says whether the photo features lie in the space of the tags. Their width does not say: many models have 768."""
    return fingerprints.get("backbone") == fingerprints["siglip"]


def check(name: str, fingerprints: Mapping[str, str], role: str) -> None:
    if role in fingerprints and fingerprint(name) != fingerprints[role]:
        raise UserError(f"base model {name}: {hub.locate(name)} holds other weights than this model was trained on")


def _open(path: Path) -> Any:
    try:
        return safe_open(path, "np")
    except SafetensorError as error:
        raise UserError(f"{path}: not a whole safetensors file ({error})") from error


@dataclasses.dataclass(frozen=True)
class Source:
    """Where one parameter lies in a checkpoint: tensors to join along their first axis, then lay out as ours."""

    names: Sequence[str]
    stored_shape: tuple[int, ...]  # Of the joined tensors.
    axes: tuple[int, ...]  # The transposition from theirs to ours.
    optional: bool = False  # Zeros, if the checkpoint lacks it.


class Layout:
    """How one architecture is named in its checkpoints."""

    prefix = ""  # Some checkpoints put this before every name.
    ignored = ""  # A pattern for tensors that belong to a part we do not run.
    copies: tuple[tuple[str, str], ...] = ()  # Tied tensors, and their originals.

    def name(self, stored: str) -> str:
        return stored.removeprefix(self.prefix)

    def source(self, path: tuple[str, ...], shape: tuple[int, ...]) -> Source:
        raise NotImplementedError


def load(folder: Path, template: PyTree, layout: Layout) -> PyTree:
    """Fills `template`, a tree of shapes, with float32 arrays from the folder's safetensors files."""
    with contextlib.ExitStack() as stack:
        stored: dict[str, tuple[Any, str]] = {}
        for path in sorted(folder.glob("model*.safetensors")):
            file = stack.enter_context(_open(path))
            stored |= {layout.name(name): (file, name) for name in file.keys()}  # noqa: SIM118
        if not stored:
            raise UserError(f"{folder}: holds no model.safetensors")

        def read(name: str) -> np.ndarray:
            file, full_name = stored[name]
            return file.get_tensor(full_name).astype(np.float32, copy=False)

        for copy, original in layout.copies:
            if copy in stored:
                if original in stored and not np.array_equal(read(copy), read(original)):
                    raise UserError(f"{folder}: tensor {copy} should equal {original}, and does not")
                stored.setdefault(original, stored.pop(copy))

        params = {}
        for key, leaf in flatten_dict(template).items():
            source = layout.source(key, leaf.shape)
            wanted = (source.stored_shape[0] // len(source.names), *source.stored_shape[1:])
            parts = []
            for name in source.names:
                if name not in stored and not source.optional:
                    raise UserError(f"{folder}: tensor {name} is missing")
                parts.append(read(name) if name in stored else np.zeros(wanted, np.float32))
                if parts[-1].shape != wanted:
                    raise UserError(f"{folder}: tensor {name} has shape {parts[-1].shape}, not {wanted}")
                stored.pop(name, None)
            params[key] = _arrange(parts, source.axes, leaf.shape)
    unused = [name for name in stored if not re.fullmatch(layout.ignored, name)]
    if unused:
        raise UserError(f"{folder}: tensor {unused[0]} is not used by this architecture ({len(unused)} such in all)")
    return unflatten_dict(params)


@jax.jit(static_argnums=(1, 2))
def _arrange(parts: list[jax.Array], axes: tuple[int, ...], shape: tuple[int, ...]) -> jax.Array:
    # XLA transposes several times faster than NumPy, and does so while the next tensor is read.
    return jax.numpy.concatenate(parts).transpose(axes).reshape(shape)


def export(params: PyTree, layout: Layout) -> dict[str, np.ndarray]:
    """The inverse of `load`: the tensors of a checkpoint that holds `params`."""
    tensors: dict[str, np.ndarray] = {}
    for key, value in flatten_dict(params).items():
        source = layout.source(key, value.shape)
        ours = np.asarray(value).reshape([source.stored_shape[axis] for axis in source.axes])
        parts = np.split(ours.transpose(np.argsort(source.axes)), len(source.names))
        tensors |= dict(zip(source.names, map(np.ascontiguousarray, parts), strict=True))
    return tensors
