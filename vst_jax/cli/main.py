"""Picks the verb, and turns a user's mistake into one line."""

import gc
import importlib
import io
import logging
import signal
import sys

from absl import flags

from vst_jax.errors import Stopped, UserError, describe, printable

VERBS = {
    "tell": "tell a story for your photos",
    "serve": "pick photos, tell their story and mend it, on a local page",
    "voices": "list the voices that a story can be told in",
    "download": "fetch VIST's text, ConceptNet and Image-Chat",
    "prepare": "turn VIST's files into training data",
    "train": "train every stage of a recipe",
    "generate": "tell the stories of a prepared split",
    "evaluate": "score stories against references or photos",
    "compare": "test systems against each other, or have people read their stories",
    "reproduce": "train and score every system of either paper",
}
_USAGE = "\n".join(
    [
        "usage: vst VERB [flags]",
        "",
        *(f"  {verb:<10} {purpose}" for verb, purpose in VERBS.items()),
        "",
        "`vst VERB --help` lists a verb's flags.",
    ]
)


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def run(argv: list[str]) -> int:
    """Runs a verb with its arguments, and returns the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may be in a script that the terminal lacks.
    if not argv or argv[0] in ("-h", "--help", "help"):
        print(_USAGE, file=sys.stdout if argv else sys.stderr)
        return 0 if argv else 2
    try:
        if argv[0] not in VERBS:
            raise UserError(f"unknown verb {argv[0]!r}; choose from {', '.join(VERBS)}")
        importlib.import_module(f"vst_jax.cli.{argv[0]}").main(argv[1:])
    except (UserError, flags.Error, OSError, Stopped) as error:
        print("vst:", describe(error), file=sys.stderr)
        if isinstance(error, Stopped):
            return 128 + signal.SIGTERM
        return 1 if isinstance(error, OSError) else 2
    except KeyboardInterrupt:
        print("vst: interrupted", file=sys.stderr)
        return 130
    return 0


def main() -> None:
    """Runs the `vst` program, with its log on stderr, and exits."""
    log = logging.getLogger("vst_jax")
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    gc.set_threshold(500_000)  # Importing and tracing make that many objects, and little garbage.
    status = run(sys.argv[1:])
    gc.freeze()  # This spares the exit a walk through them all.
    sys.exit(status)
