"""Decoding with BART, encoder included, against transformers and CTranslate2: same weights, inputs and token counts."""

import argparse
import importlib.util
from collections.abc import Iterator

import jax
import numpy as np

from benchmarks import checkpoints
from benchmarks.machine import bart_weights, machine
from benchmarks.plain_bart import decoding_weights, generate
from benchmarks.timing import Row, compare, sides
from vst_jax.backbones import pretrained
from vst_jax.backbones.bart import BartConfig
from vst_jax.decoding.beam import Beam
from vst_jax.decoding.sampling import Greedy, Nucleus

TOKENS = 64
_SEARCHES = {"greedy": Greedy(), "nucleus": Nucleus(1, 0.9, 0.9), "beam 3": Beam(3)}


class Ours:
    def __init__(self, folder: str, dtype: str) -> None:
        base = pretrained.bart(folder, dtype)
        self._module, self._params = base.module, decoding_weights(base)
        if dtype == "float32" and jax.default_backend() != "cpu":
            jax.config.update("jax_default_matmul_precision", "highest")  # As PyTorch's; a GPU would use TF32.

    def decode(self, source: np.ndarray, search: str, tokens: int) -> np.ndarray:
        return np.asarray(generate(self._module, self._params, source, source > 0, _SEARCHES[search], tokens, tokens))


def source(stories: int) -> np.ndarray:
    return np.random.default_rng(stories).integers(4, 20_000, (stories, TOKENS))


def _floor(shape: BartConfig, dtype: str, stories: int, samples: int) -> float:
    """Each step reads the decoder's weights, the source's keys and values, and on average half of the samples' own."""
    encoder, decoder = bart_weights(shape)
    cached = 2 * shape.decoder_layers * shape.d_model * TOKENS * stories * (1 + samples / 2) * np.dtype(dtype).itemsize
    step = machine().floor(dtype, decoder, stories * samples, cached)
    return machine().floor(dtype, encoder, stories * TOKENS) + TOKENS * step


def _peers(folder: str, dtype: str) -> list[tuple[object, ...]]:
    peers: list[tuple[object, ...]] = [("transformers", "peers.bart:Decoder", folder, dtype)]
    if machine().gpu:
        peers.append(("transformers, compiled static cache", "peers.bart:Decoder", folder, dtype, True))
    elif importlib.util.find_spec("ctranslate2"):
        kind = "float32" if dtype == "float32" else "int8"
        peers.append((f"CTranslate2 {kind}", "peers.ctranslate:Decoder", folder, kind))
    return peers


def run(options: argparse.Namespace) -> Iterator[Row]:
    many = 256 if machine().gpu else 32
    with checkpoints.bart(options) as folder:
        for dtype in ("float32", "bfloat16"):
            with sides(("ours", "decode:Ours", folder, dtype), *_peers(folder, dtype)) as contenders:
                if dtype == "float32":
                    # The last token is left out: transformers and we force an end there, and CTranslate2 does not.
                    ours, *others = (side("decode", source(2), "greedy", 16)[:, :-1] for side in contenders)
                    np.testing.assert_array_equal(others, [ours] * len(others))
                for search, stories in (("nucleus", many), ("nucleus", 1), ("beam 3", 32)):
                    case = f"{search}, {stories} × {TOKENS} tokens, {dtype}"
                    work = ("decode", source(stories), search, TOKENS)
                    floor = _floor(checkpoints.BART[options.size], dtype, stories, _SEARCHES[search].width)  # type: ignore[attr-defined]
                    yield from compare(case, contenders, work, options.repeats, floor)
