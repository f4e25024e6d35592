"""A whole `vst tell` process on its second run, against a script that does the same with SmolVLM-256M."""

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


class Command:
    def __init__(self, *words: str) -> None:
        self._words = words

    def run(self) -> bytes:
        return subprocess.run(self._words, capture_output=True, check=True).stdout


def run(options: argparse.Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        files = albums.photo_files(scratch, WINDOW, tell.SIZE)
        ours = [*_VST, "tell", "--json", *files]
        tokens = tell.mean_tokens([json.loads(Command(*ours).run())["text"]])
        smolvlm = str(hub.locate(tell.SMOLVLM))
        peer = [sys.executable, "-m", "benchmarks.peers.smolvlm", smolvlm, str(tokens), *files]
        with sides(("ours", "start:Command", *ours), ("SmolVLM-256M", "start:Command", *peer)) as both:
            yield from compare(f"vst tell, five photos, {tokens} tokens", both, ("run",), options.repeats)
    with sides(("ours", "start:Command", *_VST, "--help")) as (side,):
        yield within("vst --help", statistics.median(side.measure("run")[1] for _ in range(options.repeats)), 0.5)
