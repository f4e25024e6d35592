"""Finds the class of a selector or a writer by its `kind`.

A kind is the name of a built-in component, or `package.module:Class` for anyone else's. A model folder may come from a
stranger, so the kind in it never causes an import of its own. Its code must be built in, be declared by an installed
package as an entry point, or have been imported because the user named it.
"""

import dataclasses
import importlib.metadata
import pkgutil
import sys
from typing import ClassVar, Literal, Protocol, cast

from vst_jax.config.components import ComponentConfig
from vst_jax.errors import UserError, root_cause

Role = Literal["selector", "writer"]
ROLES: tuple[Role, ...] = ("selector", "writer")
BUILT_IN: dict[Role, dict[str, str]] = {
    "selector": {
        "c_attn": "vst_jax.selectors.c_attn:AttentionSelector",
        "frequency": "vst_jax.selectors.frequency:FrequencySelector",
        "i2c": "vst_jax.selectors.i2c:I2cSelector",
        "mcsm": "vst_jax.selectors.mcsm:McsmSelector",
        "none": "vst_jax.selectors.none:NoSelector",
        "rand": "vst_jax.selectors.rand:RandomSelector",
        "ssm": "vst_jax.selectors.ssm:SsmSelector",
    },
    "writer": {
        "bart": "vst_jax.writers.bart.writer:BartWriter",
        "glocal": "vst_jax.writers.glocal.writer:GlocalWriter",
        "ks": "vst_jax.writers.ks:KsWriter",
        "llama": "vst_jax.writers.llama.writer:LlamaWriter",
        "rnn": "vst_jax.writers.rnn:RnnWriter",
    },
}


class Configurable(Protocol):
    """A selector or a writer, as far as its settings are concerned."""

    config_class: ClassVar[type[ComponentConfig]]


def import_named(selector: str | None = None, writer: str | None = None) -> None:
    """Imports the modules of the kinds that the user has named, after which `find` can return their classes."""
    for role, kind in zip(ROLES, (selector, writer), strict=True):
        if kind and ":" in kind:
            _import(role, kind)


def _import(role: Role, kind: str) -> None:
    module = kind.partition(":")[0]
    try:
        importlib.import_module(module)
    except (ImportError, TypeError, ValueError) as error:  # The last two are for a relative name and an empty one.
        raise UserError(
            f"--config.{role}.kind={kind}: {module} cannot be imported ({root_cause(error)}); "
            "install it, or put its folder on PYTHONPATH"
        ) from error


def find(role: Role, kind: str) -> type[Configurable]:
    """Returns the class of a selector or a writer, and imports no code but what is built in or installed for it."""
    if kind in BUILT_IN[role]:
        return pkgutil.resolve_name(BUILT_IN[role][kind])
    module, colon, name = kind.partition(":")
    if not colon:
        raise UserError(
            f"--config.{role}.kind is {kind!r}; choose from {', '.join(BUILT_IN[role])}, or give package.module:Class"
        )
    if module not in sys.modules:
        if not importlib.metadata.entry_points(group=f"vst_jax.{role}s", value=kind):
            raise UserError(
                f"the {role} {kind} is not part of vst_jax, and a model never imports code by itself; if you trust "
                f"that code, name it with --config.{role}.kind={kind}, or import {module} first in Python"
            )
        _import(role, kind)
    # Unlike `getattr`, this cannot set off a module's lazy imports.
    component = vars(sys.modules[module]).get(name)
    if not isinstance(component, type) or getattr(component, "role", None) != role:
        raise UserError(f"--config.{role}.kind={kind}: {module} has no subclass of {role.title()} called {name!r}")
    return component


def with_kind[Config: ComponentConfig](config: Config, role: Role, kind: str) -> Config:
    """Returns the settings of another kind of component.

    Those that both kinds inherit from one class, such as the schedule, are carried over. The rest get their defaults.
    """
    config_class = find(role, kind).config_class
    shared_classes = [base for base in config_class.__mro__[:-1] if isinstance(config, base)]
    shared = {field.name: getattr(config, field.name) for base in shared_classes for field in dataclasses.fields(base)}
    return cast(Config, config_class(**shared | {"kind": kind}))
