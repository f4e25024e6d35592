"""Settings as fields of nested dataclasses: declaring, checking, comparing and restoring them."""

import dataclasses
import hashlib
import math
import numbers
import re
from collections.abc import Callable, Iterator
from dataclasses import field
from pathlib import Path
from typing import Any

from vst_jax.errors import UserError
from vst_jax.storage.files import sampled_digest


def one_of(default: str, *choices: str) -> Any:
    return field(default=default, metadata={"choices": tuple(dict.fromkeys((default, *choices)))})


def between(default: float, low: float, high: float = float("inf")) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def base_model(default: str) -> Any:
    """A base model, by hub name or folder."""
    return field(default=default, metadata={"model": True, "path": True})


def earlier_model() -> Any:
    """A model folder, or a file of one, that training takes something from."""
    return field(default="", metadata={"earlier": True, "path": True})


def resumable(setting: Any) -> Any:
    """Marks a setting that may change when a run resumes, since it does not alter what is learned."""
    setting.metadata = {**setting.metadata, "resumable": True}
    return setting


def _settings(config: Any, prefix: str, resumables: bool = True) -> Iterator[tuple[str, dataclasses.Field[Any], Any]]:
    for spec in dataclasses.fields(config):
        name, value = f"{prefix}.{spec.name}", getattr(config, spec.name)
        if spec.metadata.get("resumable") and not resumables:
            continue
        if dataclasses.is_dataclass(value):
            yield from _settings(value, name, resumables)
        else:
            yield name, spec, value


def check_settings(config: Any, prefix: str) -> None:
    """Holds each setting to its type, and to its choices or its range."""
    for name, spec, value in _settings(config, prefix):
        choices = spec.metadata.get("choices")
        if choices and value not in choices:
            raise UserError(f"--{name} is {value!r}; choose from {', '.join(choices)}")
        if spec.type in (int, float):
            check_number(f"--{name}", value, spec.type, *spec.metadata.get("range", (-math.inf, math.inf)))
        if spec.type is bool and value not in (True, False):
            raise UserError(f"--{name} is {value!r}; it must be true or false")


def check_number(name: str, value: Any, kind: Any, low: float, high: float) -> None:
    """Refuses a value that is not a number of this `kind`, int or float, from `low` to `high`."""
    if not isinstance(value, numbers.Integral if kind is int else numbers.Real):
        raise UserError(f"{name} is {value!r}; it must be a {'whole ' * (kind is int)}number")
    if not low <= value <= high:  # type: ignore[operator]
        raise UserError(f"{name} is {value}; it must lie between {low} and {high}")


def differences(was: Any, now: Any, prefix: str = "config", resumables: bool = False) -> str:
    """Names the settings in which two configs of one type differ, the resumable ones only if asked; else empty."""
    pairs = zip(_settings(was, prefix, resumables), _settings(now, prefix, resumables), strict=True)
    return ", ".join(
        f"{name} was {old!r} and is now {new!r}"
        for (name, spec, old), (_, _, new) in pairs
        if old != new and not (spec.metadata.get("path") and same_model(old, new))
    )


def same_model(one: str, other: str) -> bool:
    """Local copies of one model are the same wherever they lie. Revisions are left to the weights' fingerprints."""
    return _portable_name(one).partition("@")[0] == _portable_name(other).partition("@")[0]


def with_models(config: Any, change: Callable[[str], str], kind: str = "model") -> Any:
    """Returns a copy with `change` applied to each base "model", each "earlier" model, or both ("path")."""
    changes = {}
    for spec in dataclasses.fields(config):
        value = getattr(config, spec.name)
        if dataclasses.is_dataclass(value):
            changes[spec.name] = with_models(value, change, kind)
        elif spec.metadata.get(kind) and value:
            changes[spec.name] = change(value)
    return dataclasses.replace(config, **changes)


def anchored(config: Any) -> Any:
    """Returns a copy with base models' folders made absolute, so that none passes for a hub name."""
    return with_models(config, lambda name: str(Path(name).resolve()) if Path(name).is_dir() else name)


def portable(config: Any, kind: str = "path") -> Any:
    """Returns a copy to store. It names each local file or folder by its content, so it holds no login name."""
    return with_models(config, _portable_name, kind)


def _portable_name(name: str) -> str:
    path = Path(name)
    if bundled := re.search(r"(?:^|/)vst_jax/starter(/[^/]+)?$", path.as_posix()):
        return f"bundled:{bundled[1] or '/'}"  # Not by its content, or an upgrade would end a run that began on it.
    if not name or not path.exists():
        return name
    # A base model's weights, or else a model folder's parts.
    files = (sorted(path.glob("model*.safetensors")) or sorted(path.glob("*.safetensors"))) if path.is_dir() else [path]
    return "local:" + hashlib.sha256("".join(map(sampled_digest, files)).encode()).hexdigest()[:16]


def from_dict(kind: Any, values: dict[str, Any]) -> Any:
    """The inverse of `dataclasses.asdict` after a trip through JSON."""
    types = {spec.name: spec.type for spec in dataclasses.fields(kind)}

    def restore(name: str, value: Any) -> Any:
        if name not in types:
            raise UserError(f"the stored recipe has a setting that this version lacks, {name!r}; upgrade vst_jax")
        if isinstance(value, dict):
            return from_dict(types[name], value)
        return tuple(value) if isinstance(value, list) else value

    return kind(**{name: restore(name, value) for name, value in values.items()})
