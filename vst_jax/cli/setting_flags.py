"""A flag for each setting of a config, such as `--config.writer.schedule.epochs` or `--decoding.top_p`."""

import re

from absl import flags

from vst_jax import recipes
from vst_jax.cli.parsing import peek
from vst_jax.config import DecodingConfig, Recipe, kinds
from vst_jax.config.settings import Settings, flatten, with_overrides


class SettingFlags:
    """The flags of one config. Their values stay text, which is converted when the config is validated."""

    def __init__(self, values: flags.FlagValues, config: Settings, prefix: str, help_text: str) -> None:
        """Defines the flags. In `help_text`, `{}` stands for the setting's present value."""
        self._values = values
        self._prefix = prefix
        self._settings = list(flatten(config, prefix))
        for setting in self._settings:
            text = help_text.format(repr(setting.value))
            if isinstance(setting.value, bool):
                flags.DEFINE_bool(setting.name, None, text, values)
            elif isinstance(setting.value, tuple):
                flags.DEFINE_multi_string(setting.name, None, text, values)
            else:
                flags.DEFINE_string(setting.name, None, text, values)

    def overrides(self) -> dict[str, object]:
        """Returns the values that were given, by their settings' dotted paths."""
        overrides = {}
        for setting in self._settings:
            value = self._values[setting.name].value
            if isinstance(value, list):
                # A tuple may be typed as `a,b` or `("a", "b")`, or by repeating its flag.
                value = re.findall(r"""[^\s,()\[\]'"]+""", ",".join(value))
            if value is not None:
                overrides[setting.name.removeprefix(f"{self._prefix}.")] = value
        return overrides


def define_decoding(values: flags.FlagValues) -> SettingFlags:
    """Defines `--decoding.NAME` for each setting of decoding."""
    return SettingFlags(values, DecodingConfig(), "decoding", "In place of the model's own setting.")


class RecipeFlags:
    """The flag `--config`, and one for each setting of the recipe and of the kinds that the command line names."""

    def __init__(self, values: flags.FlagValues, argv: list[str], default: str = "default") -> None:
        name, selector, writer = peek(argv, ["config", "config.selector.kind", "config.writer.kind"])
        kinds.import_named(selector, writer)  # A recipe such as `finetune:DIR` opens a model that may need them.
        self._recipe = recipes.load(name or default).with_kinds(selector, writer)
        text = f"A recipe's file, or one of {', '.join(recipes.names())}. Its settings follow."
        self._name = flags.DEFINE_string("config", default, text, values)
        self._settings = SettingFlags(values, self._recipe, "config", "The recipe has {}.")

    @property
    def are_given(self) -> bool:
        """Whether the command line names a recipe, or changes any setting."""
        return bool(self._name.present or self._settings.overrides())

    def recipe(self) -> Recipe:
        """Returns the recipe with the command line's changes, or refuses a setting that cannot work."""
        return with_overrides(self._recipe, self._settings.overrides(), "--config").validated()
