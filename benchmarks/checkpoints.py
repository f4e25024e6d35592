"""The weights that both sides of a benchmark load: the real ones, or random ones of the same shapes."""

import argparse
import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator

from benchmarks.timing import sides
from vst_jax.backbones import hub
from vst_jax.backbones.bart import BartConfig

BART = {"large": BartConfig(), "base": BartConfig(50_265, 768, 6, 6, 12, 12, 3072, 3072)}


@contextlib.contextmanager
def bart(options: argparse.Namespace) -> Iterator[str]:
    if not options.random_weights:
        yield str(hub.locate(f"facebook/bart-{options.size}"))
        return
    with tempfile.TemporaryDirectory() as folder:
        with sides(("", "peers.bart:save_random", folder, dataclasses.asdict(BART[options.size]))):
            pass
        yield folder
