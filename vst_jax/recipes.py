"""Finds a recipe by its name or its file."""

import importlib
import inspect
import pkgutil
import runpy
from pathlib import Path

from vst_jax.config import Recipe
from vst_jax.errors import UserError


def names() -> list[str]:
    """Returns the names of the recipes that come with the package."""
    modules = pkgutil.iter_modules(importlib.import_module("vst_jax.configs").__path__)
    return sorted(module.name for module in modules)


def load(given: str) -> Recipe:
    """Returns the recipe that `NAME` or `FILE.py` defines.

    What follows a colon is passed to its `get_config`, as in `mcsm_bart:slice`.
    """
    name, _, argument = given.partition(":")
    if name in names():
        get_config = importlib.import_module(f"vst_jax.configs.{name}").get_config
    elif name.endswith(".py") and Path(name).is_file():
        get_config = runpy.run_path(name).get("get_config")
    else:
        raise UserError(f"--config {given}: neither a Python file nor one of {', '.join(names())}")
    if get_config and argument and not inspect.signature(get_config).parameters:
        raise UserError(f"--config {given}: this recipe takes nothing after a colon")
    arguments = [argument] if argument else []
    recipe = get_config and get_config(*arguments)
    if not isinstance(recipe, Recipe):
        raise UserError(f"--config {given}: must define get_config(), returning a vst_jax.config.Recipe")
    return recipe
