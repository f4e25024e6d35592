"""The stored form of what one part of a model has learned."""

import dataclasses
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from vst_jax.errors import UserError
from vst_jax.types.trees import Params


@dataclasses.dataclass
class Part:
    """Arrays and a list of words, stored as `NAME.safetensors` and, if there are words, `NAME.txt`."""

    arrays: Params = dataclasses.field(default_factory=dict)
    words: list[str] = dataclasses.field(default_factory=list)

    def save(self, path: Path, float_dtype: str = "float32") -> None:
        """Writes the arrays to `path`, with floats in the given type, and the words beside it."""
        tensors = {}
        for name, value in flatten_dict(self.arrays, sep="/").items():
            array = np.asarray(value)
            tensors[name] = np.asarray(array, float_dtype if array.dtype.kind == "f" else None, order="C")
        # Unlike `save_file`, this follows the user's umask, so that others can read a shared model.
        path.write_bytes(safetensors.numpy.save(tensors))
        if self.words:
            path.with_suffix(".txt").write_text("".join(f"{word}\n" for word in self.words), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads what `save` wrote, with floats as float32."""
        try:
            tensors = safetensors.numpy.load_file(path)
        except (OSError, safetensors.SafetensorError) as error:
            raise UserError(f"{path}: missing or damaged ({error})") from error
        for name, array in tensors.items():
            if array.dtype.kind == "f":
                tensors[name] = array.astype(np.float32, copy=False)
        word_file = path.with_suffix(".txt")
        words = word_file.read_text("utf-8").splitlines() if word_file.exists() else []
        return cls(unflatten_dict(tensors, sep="/"), words)
