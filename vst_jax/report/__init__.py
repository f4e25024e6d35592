"""Draws figures, tables and pages from plain records. All but the pages need the `notebooks` extra."""

import importlib
from typing import Any

from vst_jax.errors import UserError

_MODULE_OF = {
    "correlation_map": "heatmaps",
    "photo_maps": "heatmaps",
    "compare_maps": "heatmaps",
    "clique_graph": "graphs",
    "cliques_against_tau": "graphs",
    "attention": "reasons",
    "origins": "reasons",
    "labelled": "exports",
    "to_networkx": "exports",
    "story_page": "pages",
    "gallery": "pages",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    """Imports a function when it is asked for, so that a page needs no plotting library."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        module = importlib.import_module(f"{__name__}.{_MODULE_OF[name]}")
    except ModuleNotFoundError as error:
        raise UserError(f"report.{name} needs {error.name}; install vst_jax with its [notebooks] extra") from error
    return getattr(module, name)
