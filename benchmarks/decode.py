"""Times decoding with BART, encoder included, against transformers and CTranslate2.

All sides have the same weights, inputs and token counts.
"""

import argparse
import importlib.util
from collections.abc import Iterator

import jax
import numpy as np

from benchmarks import checkpoints
from benchmarks.machine import DTYPES, bart_weights, machine
from benchmarks.plain_bart import decoding_weights, generate
from benchmarks.timing import Row, compare, sides
from vst_jax.backbones import pretrained
from vst_jax.backbones.bart import BartConfig
from vst_jax.decoding.beam import Beam
from vst_jax.decoding.loop import Search
from vst_jax.decoding.sampling import Greedy, Nucleus

TOKENS = 64  # The source has this many tokens, and so has the output.
_SEARCHES: dict[str, Search] = {"greedy": Greedy(), "nucleus": Nucleus(1, 0.9, 0.9), "beam 3": Beam(3)}


class Ours:
    """Our side of the benchmark, which is BART on our decoding loop."""

    def __init__(self, folder: str, dtype: str) -> None:
        base = pretrained.bart(folder, dtype)
        self._module = base.module
        self._params = decoding_weights(base)
        if dtype == "float32" and jax.default_backend() != "cpu":
            # PyTorch multiplies in full precision, where JAX on a GPU would use TF32.
            jax.config.update("jax_default_matmul_precision", "highest")

    def decode(self, source: np.ndarray, search: str, tokens: int) -> np.ndarray:
        """Returns a given number of tokens for each row of `source`, by the named search."""
        return np.asarray(generate(self._module, self._params, source, source > 0, _SEARCHES[search], tokens, tokens))


def source(stories: int) -> np.ndarray:
    """Returns a row of random tokens for each story, none of them special."""
    return np.random.default_rng(stories).integers(4, 20_000, (stories, TOKENS))


def _floor(config: BartConfig, dtype: str, stories: int, samples: int) -> float:
    """Returns the least seconds that this machine could take.

    Each step reads the decoder's weights, the source's keys and values, and on average half of the samples' own.
    """
    encoder_weights, decoder_weights = bart_weights(config)
    bytes_per_token = 2 * config.decoder_layers * config.d_model * np.dtype(dtype).itemsize
    cached_tokens = TOKENS * stories * (1 + samples / 2)
    step = machine().floor(dtype, decoder_weights, stories * samples, cached_tokens * bytes_per_token)
    return machine().floor(dtype, encoder_weights, stories * TOKENS) + TOKENS * step


def _peers(folder: str, dtype: str) -> list[tuple[object, ...]]:
    peers: list[tuple[object, ...]] = [("transformers", "peers.bart:Decoder", folder, dtype)]
    if machine().gpu:
        peers.append(("transformers, compiled static cache", "peers.bart:Decoder", folder, dtype, True))
    elif importlib.util.find_spec("ctranslate2"):
        compute_type = "float32" if dtype == "float32" else "int8"
        peers.append((f"CTranslate2 {compute_type}", "peers.ctranslate:Decoder", folder, compute_type))
    return peers


def run(options: argparse.Namespace) -> Iterator[Row]:
    """Yields the rows of each search, batch size and type, once the sides have agreed on greedy search."""
    full_batch = 256 if machine().gpu else 32
    with checkpoints.bart(options) as folder:
        for dtype in DTYPES:
            with sides(("ours", "decode:Ours", folder, dtype), *_peers(folder, dtype)) as contenders:
                if dtype == "float32":
                    # The last token is left out: transformers and we force an end there, and CTranslate2 does not.
                    ours, *others = (side("decode", source(2), "greedy", 16)[:, :-1] for side in contenders)
                    np.testing.assert_array_equal(others, [ours] * len(others))
                for search, stories in (("nucleus", full_batch), ("nucleus", 1), ("beam 3", 32)):
                    case = f"{search}, {stories} × {TOKENS} tokens, {dtype}"
                    work = ("decode", source(stories), search, TOKENS)
                    floor = _floor(checkpoints.BART[options.size], dtype, stories, _SEARCHES[search].width)
                    yield from compare(case, contenders, work, options.repeats, floor)
