"""Times a whole `vst tell` process on its second run, against a script that does the same with SmolVLM-256M."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from benchmarks import albums, tell
from benchmarks.timing import Row, compare, sides, within
from vst_jax.backbones import hub
from vst_jax.config import WINDOW

_VST = [sys.executable, "-m", "vst_jax"]
_MAX_HELP_SECONDS = 0.5


class Command:
    """A side of the benchmark that runs one command line."""

    def __init__(self, *argv: str) -> None:
        self._argv = argv

    def run(self) -> bytes:
        """Runs the command to its end, and returns what it printed."""
        albums.touch(argument for argument in self._argv if argument.endswith(".jpg"))
        return subprocess.run(self._argv, capture_output=True, check=True).stdout


def run(options: argparse.Namespace) -> Iterator[Row]:
    """Yields a row for `vst tell`, and one for `vst --help`."""
    with tempfile.TemporaryDirectory() as scratch:
        files = albums.photo_files(scratch, WINDOW, tell.SIZE)
        ours = [*_VST, "tell", "--model=fast", "--json", *files]
        story = json.loads(Command(*ours).run())
        tokens = tell.mean_tokens([story["text"]])
        smolvlm = str(hub.locate(tell.SMOLVLM))
        peer = [sys.executable, "-m", "benchmarks.peers.smolvlm", smolvlm, str(tokens), *files]
        with sides(("ours", "start:Command", *ours), ("SmolVLM-256M", "start:Command", *peer)) as contenders:
            yield from compare(f"vst tell, five photos, {tokens} tokens", contenders, ("run",), options.repeats)
    with sides(("ours", "start:Command", *_VST, "--help")) as (side,):
        seconds = statistics.median(side.measure("run").seconds for _ in range(options.repeats))
        yield within("vst --help", seconds, _MAX_HELP_SECONDS)
