"""absl flags, in a set of their own for each verb, and the groups that several verbs share."""

import contextlib
import dataclasses
import os
import sys
from typing import Any

from absl import flags

from vst_jax import recipes
from vst_jax.config import DecodingConfig, Recipe
from vst_jax.errors import UserError

_DEFINE: dict[type, Any] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    list: flags.DEFINE_multi_string,
    bool: flags.DEFINE_bool,
}
_SOURCES = {
    "vist": "VIST's folder, with sis/ and, for captions, dii/.",
    "stories": 'In place of --vist, JSON Lines of {"photos": [...], "sentences": [...]}.',
    "conceptnet": "ConceptNet's assertions, as .csv or .csv.gz.",
    "image_chat": "Image-Chat's folder, with train.json, for recipes with personas.",
    "photos": "Where the photos are, at any depth, if not below --vist.",
    "centre_photos": "Any photos outside val and test, whose mean is taken as the mean photo.",
    "centre_captions": "A JSON file {file name: [captions]} of those photos, to move their mean towards VIST's.",
    "features": "A folder of ID.npy features, at any depth, to use in place of the backbone.",
    "tags": "A JSON file {photo: [tags]} to use in place of the tagger.",
}
# absl keeps only the last of a repeated flag. That suits a setting, but would drop an input without a word.
_INPUTS = (*_SOURCES, "predictions", "references", "baseline")
_CLUSTER = {
    "coordinator": (None, "HOST:PORT of process 0, to run as one of several processes.", str),
    "processes": (None, "How many processes there are.", int),
    "process_id": (None, "This one's number, from 0.", int),
    "detect_cluster": (False, "Let JAX find those three, as on a TPU pod.", bool),
    "peer_timeout": (100, "Seconds of silence after which another process counts as lost.", int),
}


class Flags:
    def __init__(self, argv: list[str], usage: str | None) -> None:
        self._argv, self._usage, self._values = ["vst", *argv], usage, flags.FlagValues()
        self._required: list[str] = []
        flags.DEFINE_bool("help", False, "Show this help.", self._values, short_name="h")

    def add(self, name: str, default: Any, text: str, kind: type | None = None) -> None:
        _DEFINE[kind or (str if default is None else type(default))](name, default, text, flag_values=self._values)

    def choice(self, name: str, choices: tuple[str, ...], text: str) -> None:
        """The first choice is the default."""
        flags.DEFINE_enum(name, choices[0], choices, text, self._values)

    def require(self, name: str, text: str) -> None:
        self.add(name, None, f"{text} Required.")
        self._required.append(name)

    def add_recipe(self) -> None:
        from ml_collections import config_flags

        text = f"A recipe's file, or one of {', '.join(recipes.names())}. --config.a.b=value changes a setting."
        config_flags.DEFINE_config_dataclass(
            "config", recipes.load("default"), text, self._values, sys_argv=self._argv, parse_fn=recipes.load
        )

    def add_sources(self) -> None:
        for name, text in _SOURCES.items():
            self.add(name, None, text)

    def add_overwrite(self) -> None:
        self.add("overwrite", False, "Also replace files that vst_jax did not write, or that were edited since.")

    def add_cluster(self) -> None:
        for name, definition in _CLUSTER.items():
            self.add(name, *definition)

    def add_decoding(self) -> None:
        for spec in dataclasses.fields(DecodingConfig):
            self.add(f"decoding.{spec.name}", None, "In place of the model's own setting.", type(spec.default))

    def parse(self, takes_arguments: bool = False) -> list[str]:
        """Returns the arguments that are not flags."""
        if takes_arguments:  # A file whose name begins with a dash is still a file.
            self._argv = [f"./{word}" if self._names_a_file(word) else word for word in self._argv]
        try:
            arguments = self._values(self._argv)[1:]
        except (KeyError, IndexError) as error:  # How ml_collections says that a recipe has no such setting.
            raise UserError(f"--config: {error.args[0]}") from error
        if self["help"]:
            print(self._usage, "", *map(self._describe, sorted(set(self._values) - {"h", "help"})), sep="\n")
            sys.exit(0)
        if arguments and not takes_arguments:
            raise UserError(f"unexpected argument {arguments[0]!r}; this verb takes flags only")
        for name in _INPUTS:
            if name in self._values and self._values[name].present > 1:
                raise UserError(f"--{name} is given {self._values[name].present} times, and takes one path")
        for name in self._required:
            if not self[name]:
                raise UserError(f"--{name} is required")
        return arguments

    def _names_a_file(self, word: str) -> bool:
        return word.startswith("-") and word.lstrip("-").partition("=")[0] not in self._values and os.path.lexists(word)

    def _describe(self, name: str) -> str:
        flag = self._values[name]
        default = f" Default: {flag.default}." if type(flag.default) in (str, int, float) else ""
        return flags.text_wrap(flag.help + default, 100, " " * 30, f"  --{name:<26}")

    def __getitem__(self, name: str) -> Any:
        return self._values[name].value

    def recipe(self) -> Recipe:
        recipe = self["config"]
        recipe.check()
        return recipe

    def sources(self) -> dict[str, str]:
        if bool(self["vist"]) == bool(self["stories"]):
            raise UserError("one of --vist and --stories is required")
        return {name: self[name] for name in _SOURCES}

    def cluster(self, trains: bool = False) -> contextlib.AbstractContextManager[None]:
        from vst_jax.parallel import hosts

        return hosts.joined(hosts.Cluster(**{name: self[name] for name in _CLUSTER}), trains)

    def decoding(self) -> dict[str, Any]:
        given = {spec.name: self[f"decoding.{spec.name}"] for spec in dataclasses.fields(DecodingConfig)}
        return {name: value for name, value in given.items() if value is not None}
