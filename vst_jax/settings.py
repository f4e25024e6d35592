"""Settings as fields of nested dataclasses: declaring, checking, comparing and restoring them."""

import dataclasses
from collections.abc import Iterator
from dataclasses import field
from pathlib import Path
from typing import Any

from vst_jax.errors import UserError


def one_of(default: str, *choices: str) -> Any:
    return field(default=default, metadata={"choices": tuple(dict.fromkeys((default, *choices)))})


def between(default: float, low: float, high: float = float("inf")) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def base_model(default: str) -> Any:
    """A base model, by hub name or folder."""
    return field(default=default, metadata={"model": True})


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
    """Holds each setting to its choices or its range."""
    for name, spec, value in _settings(config, prefix):
        choices, bounds = spec.metadata.get("choices"), spec.metadata.get("range")
        if choices and value not in choices:
            raise UserError(f"--{name} is {value!r}; choose from {', '.join(choices)}")
        if bounds and not bounds[0] <= value <= bounds[1]:
            raise UserError(f"--{name} is {value}; it must lie between {bounds[0]} and {bounds[1]}")


def differences(was: Any, now: Any, prefix: str = "config", resumables: bool = False) -> str:
    """Names the settings in which two configs of one type differ, the resumable ones only if asked; else empty."""
    pairs = zip(_settings(was, prefix, resumables), _settings(now, prefix, resumables), strict=True)
    return ", ".join(f"{name} was {old!r} and is now {new!r}" for (name, _, old), (_, _, new) in pairs if old != new)


def anchored(config: Any) -> Any:
    """A copy with base models' folders made absolute. Stored as given, they would pass for hub names elsewhere."""
    changes = {}
    for spec in dataclasses.fields(config):
        value = getattr(config, spec.name)
        if dataclasses.is_dataclass(value):
            changes[spec.name] = anchored(value)
        elif spec.metadata.get("model") and value and Path(value).is_dir():
            changes[spec.name] = str(Path(value).resolve())
    return dataclasses.replace(config, **changes)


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
