"""Figures, tables and pages, drawn from plain records. All but the pages need the `notebooks` extra."""

import importlib
from typing import Any

from vst_jax.errors import UserError

_HOMES = {
    "heatmaps": ("correlation_map", "photo_maps", "compare_maps"),
    "graphs": ("clique_graph", "cliques_against_tau"),
    "reasons": ("attention", "origins"),
    "exports": ("labelled", "to_networkx"),
    "pages": ("story_page", "gallery"),
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    # Imported when asked for, so that a page needs no plotting library.
    for module in (module for module, names in _HOMES.items() if name in names):
        try:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        except ModuleNotFoundError as error:
            raise UserError(f"report.{name} needs {error.name}; install vst_jax with its [notebooks] extra") from error
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
