"""Parses a verb's command line with absl, and prints its help."""

import os
import sys
from collections.abc import Sequence

from absl import flags

from vst_jax.errors import UserError


def parse(values: flags.FlagValues, argv: list[str], usage: str | None, takes_arguments: bool = False) -> list[str]:
    """Sets the flags in `values` from a verb's arguments, and returns those that are no flags.

    With `--help`, it prints `usage` and the flags, and ends the program.
    """
    if not {"-h", "--help", "-help"}.isdisjoint(argv):
        names = sorted(values, key=lambda name: ("." in name, name))  # The long list of settings comes last.
        print(usage, "", *(_describe(values[name]) for name in names), sep="\n")
        sys.exit(0)
    if takes_arguments:
        argv = [f"./{word}" if _is_file_with_a_dash(word, values) else word for word in argv]
    arguments = values(["vst", *argv])[1:]
    if arguments and not takes_arguments:
        raise UserError(f"unexpected argument {arguments[0]!r}; this verb takes flags only")
    return arguments


def peek(argv: list[str], names: Sequence[str]) -> list[str | None]:
    """Returns the values of a few flags, which decide what other flags there are."""
    values = flags.FlagValues()
    holders = [flags.DEFINE_string(name, None, "", values) for name in names]
    values(["vst", *argv], known_only=True)
    return [holder.value for holder in holders]


def _is_file_with_a_dash(word: str, values: flags.FlagValues) -> bool:
    is_flag = word.lstrip("-").partition("=")[0] in values
    return word.startswith("-") and not is_flag and os.path.lexists(word)


def _describe(flag: flags.Flag[object]) -> str:
    default = f" Default: {flag.default}." if type(flag.default) in (str, int, float) else ""
    text = flag.help.partition(";\n")[0]  # absl adds a line to each flag that may be repeated.
    return flags.text_wrap(text + default, 100, " " * 30, f"  --{flag.name:<25} ")
