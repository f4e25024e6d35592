"""Settings as the fields of nested dataclasses: declaring, validating and comparing them.

A field's annotation gives its type and range, which pydantic enforces, and any of this module's markers.
"""

import dataclasses
import enum
import functools
import typing
from collections.abc import Callable, Hashable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

import pydantic

from vst_jax.config.model_names import portable_name, same_model
from vst_jax.errors import UserError, check_keywords


class Marker(enum.Enum):
    """A fact about a setting, written in its annotation as in `Annotated[int, RESUMABLE]`."""

    RESUMABLE = "It may change when a run resumes, since it does not alter what is learned."
    BASE_MODEL = "It names a base model, on the hub or in a folder."
    EARLIER_MODEL = "It names a model folder, or a file of one, that training takes something from."


RESUMABLE = Marker.RESUMABLE
BaseModelName = Annotated[str, Marker.BASE_MODEL]
EarlierModelPath = Annotated[str, Marker.EARLIER_MODEL]
Share = Annotated[float, pydantic.Field(ge=0, le=1)]
Probability = Annotated[float, pydantic.Field(gt=0, le=1)]
DropoutRate = Annotated[float, pydantic.Field(ge=0, le=0.99)]
EvenWidth = Annotated[int, pydantic.Field(ge=2, multiple_of=2)]
RandomSeed = Annotated[int, pydantic.Field(ge=0, lt=2**32)]
_PATHS = frozenset({Marker.BASE_MODEL, Marker.EARLIER_MODEL})


@dataclasses.dataclass
class Settings:
    """The base of every config class."""

    __pydantic_config__: ClassVar = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)

    def __setattr__(self, name: str, value: object) -> None:
        # A misspelt setting in a recipe's file would otherwise be accepted, and change nothing.
        check_keywords([name], self.__dataclass_fields__)
        super().__setattr__(name, value)


@dataclasses.dataclass(frozen=True)
class Setting:
    """One value of a nested config."""

    name: str  # Its path, with dots.
    value: object
    markers: frozenset[Marker]  # Its own, and those of the groups that it lies in.


def _markers(config_class: type) -> dict[str, frozenset[Marker]]:
    hints = typing.get_type_hints(config_class, include_extras=True)
    return {
        name: frozenset(item for item in getattr(hint, "__metadata__", ()) if isinstance(item, Marker))
        for name, hint in hints.items()
    }


def flatten(config: Settings, prefix: str, markers: frozenset[Marker] = frozenset()) -> Iterator[Setting]:
    """Yields every setting of a config and of the groups in it, named `prefix.group.name`."""
    field_markers = _markers(type(config))
    for field in dataclasses.fields(config):
        name = f"{prefix}.{field.name}"
        value = getattr(config, field.name)
        all_markers = markers | field_markers[field.name]
        if isinstance(value, Settings):
            yield from flatten(value, name, all_markers)
        else:
            yield Setting(name, value, all_markers)


@functools.cache
def adapter(annotation: Any) -> pydantic.TypeAdapter[Any]:
    """Returns pydantic's validator for a type, which is slow enough to build that it is kept."""
    return pydantic.TypeAdapter(annotation)


def parse[Value](annotation: type[Value] | Any, value: object, name: str) -> Value:
    """Returns `value` as the annotated type: a config from a dict, say, or a number from a flag's text.

    Raises:
        UserError: It names the first setting that is wrong, below `name`.
    """
    try:
        return adapter(typing.cast(Hashable, annotation)).validate_python(value)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
        if isinstance(cause := error.get("ctx", {}).get("error"), UserError):
            raise cause from None
        path = ".".join([name, *map(str, error["loc"])])
        if error["type"] == "unexpected_keyword_argument":
            raise UserError(f"{path} is a setting that this version lacks; upgrade vst_jax") from None
        raise UserError(f"{path} is {error['input']!r}; {error['msg'].replace('Input', 'it', 1)}") from None


def parse_number[Value](annotation: type[Value] | Any, value: object, name: str) -> Value:
    """Returns a Python caller's number as the annotated type. Unlike `parse`, it refuses a text such as "2"."""
    if isinstance(value, str | bytes):
        raise UserError(f"{name} is {value!r}; it should be a number")
    return parse(annotation, value, name)


def with_overrides[Config: Settings](config: Config, overrides: Mapping[str, object], name: str) -> Config:
    """Returns a validated copy of a config, with the settings at the dotted paths in `overrides` replaced."""
    values = dataclasses.asdict(config)
    for path, value in overrides.items():
        *groups, last = path.split(".")
        group = functools.reduce(dict.__getitem__, groups, values)
        check_keywords([last], group)
        group[last] = value
    return parse(type(config), values, name)


def differences(was: Settings, now: Settings, prefix: str = "config", resumables: bool = False) -> str:
    """Describes the settings in which two configs differ, or returns "" if they agree.

    Args:
        was: The earlier config.
        now: The present one.
        prefix: What the settings' names begin with.
        resumables: Also compare the settings that may change when a run resumes.
    """
    old_values = {setting.name: setting.value for setting in flatten(was, prefix)}
    changes = []
    for setting in flatten(now, prefix):
        # Two kinds of component have different settings, and it is enough to name the kinds.
        old = old_values.get(setting.name, setting.value)
        if old == setting.value or (RESUMABLE in setting.markers and not resumables):
            continue
        if not (setting.markers & _PATHS and same_model(str(old), str(setting.value))):
            changes.append(f"{setting.name} was {old!r} and is now {setting.value!r}")
    return ", ".join(changes)


def rename_models[Config: Settings](config: Config, rename: Callable[[str], str], marker: Marker) -> Config:
    """Returns a copy of a config in which `rename` has changed each model's name that has the marker."""
    field_markers = _markers(type(config))
    changes: dict[str, Any] = {}
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if isinstance(value, Settings):
            changes[field.name] = rename_models(value, rename, marker)
        elif value and marker in field_markers[field.name]:
            changes[field.name] = rename(value)
    return dataclasses.replace(config, **changes)


def with_absolute_paths[Config: Settings](config: Config) -> Config:
    """Returns a copy in which the folders of base models are absolute, so that none passes for a hub name."""

    def absolute(name: str) -> str:
        return str(Path(name).resolve()) if Path(name).is_dir() else name

    return rename_models(config, absolute, Marker.BASE_MODEL)


def portable[Config: Settings](config: Config) -> Config:
    """Returns a copy to store. It names each local model by its content, and so holds no login name."""
    config = rename_models(config, portable_name, Marker.BASE_MODEL)
    return rename_models(config, portable_name, Marker.EARLIER_MODEL)
