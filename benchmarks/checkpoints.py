"""Provides the weights that all sides of a benchmark load: the real ones, or random ones of the same shapes."""

import argparse
import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator

from benchmarks.timing import sides
from vst_jax.backbones import hub
from vst_jax.backbones.bart import BartConfig

BART = {
    "large": BartConfig(),
    "base": BartConfig(
        d_model=768,
        encoder_layers=6,
        decoder_layers=6,
        encoder_attention_heads=12,
        decoder_attention_heads=12,
        encoder_ffn_dim=3072,
        decoder_ffn_dim=3072,
    ),
}


@contextlib.contextmanager
def bart(options: argparse.Namespace) -> Iterator[str]:
    """Yields the folder of the BART that `--size` and `--random_weights` ask for."""
    if not options.random_weights:
        yield str(hub.locate(f"facebook/bart-{options.size}"))
        return
    with tempfile.TemporaryDirectory() as folder:
        # Starting this side is what writes the weights, and so keeps PyTorch out of the present process.
        with sides(("", "peers.bart:save_random", folder, dataclasses.asdict(BART[options.size]))):
            pass
        yield folder
