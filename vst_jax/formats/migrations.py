"""Turns a recipe that an earlier format version stored into one of the present version.

Before version 3, every selector had the settings of all selectors, and every writer those of all writers. The tables
here say which of them each kind read. They describe files that exist, and so do not change when the config classes do.
A setting that came later gets its default, which is the value that was in the code.
"""

from typing import Any

FIRST_WITH_KINDS = 3

_TRAINED = ("start_from", "feature_noise", "schedule")
_GRAPH = (*_TRAINED, "width", "dropout", "heads", "layers", "hints")
_SELECTOR_SETTINGS = {
    "none": (),
    "rand": ("picks",),
    "frequency": ("picks",),
    "i2c": (*_TRAINED, "width", "dropout", "picks"),
    "ssm": (*_GRAPH, "picks"),
    "mcsm": (*_GRAPH, "loss", "pairs", "lambda_c", "lambda_i", "cliques"),
    "c_attn": ("start_from", "schedule", "threshold"),
}
_KS_NETWORK = ("feature_noise", "shorten", "width", "dropout", "vocabulary", "max_tokens", "blinding")
_WRITER = (*_TRAINED, "concept_mask", "concept_replace", "planned", "shorten", "dropout", "max_tokens")
_VOICES = ("voices", "preset_lessons", "story_repeats")
_BART = ("base", "lora_rank", "concepts", "tags", "photo_marks", "prune_tokens", "projection_schedule")
_WRITER_SETTINGS = {
    "bart": (*_WRITER, *_VOICES, *_BART),
    "rnn": (*_WRITER, "width", "vocabulary", "blinding", "heads", "concepts"),
    "ks": (*_WRITER, "width", "vocabulary", "blinding"),
    "glocal": (*_WRITER, "width", "vocabulary", "embedding", "persona", "alpha"),
}
_RENAMED = {"hints": "node_features", "preset_lessons": "preset_examples"}


def _pick(settings: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {_RENAMED.get(name, name): settings[name] for name in names}


def split_by_kind(recipe: dict[str, Any]) -> dict[str, Any]:
    """Returns a recipe of format version 1 or 2 with only the settings that its selector and its writer read."""
    old_selector = recipe["selector"]
    old_writer = recipe["writer"]
    selector = _pick(old_selector, ("kind", *_SELECTOR_SETTINGS[old_selector["kind"]]))
    writer = _pick(old_writer, ("kind", *_WRITER_SETTINGS[old_writer["kind"]]))
    if selector["kind"] == "c_attn":
        # Its network was built from the writer's settings.
        selector |= _pick(old_writer, _KS_NETWORK)
    return recipe | {"selector": selector, "writer": writer}
