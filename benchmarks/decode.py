"""Decoding with bart-base, encoder included, against transformers on PyTorch: same weights, inputs and token counts."""

import argparse
import functools
import tempfile
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import torch
import transformers

from benchmarks.plain_bart import generate
from benchmarks.timing import Row, compare
from vst_jax.decoding.beam import Beam
from vst_jax.decoding.loop import Search
from vst_jax.decoding.sampling import Greedy, Nucleus
from vst_jax.models import pretrained, weights

TOKENS = 64
_BASE: dict[str, Any] = {"d_model": 768} | {
    f"{stack}_{name}": value
    for stack in ("encoder", "decoder")
    for name, value in (("layers", 6), ("attention_heads", 12), ("ffn_dim", 3072))
}
_SEARCHES: dict[str, tuple[Search, dict[str, Any]]] = {
    "greedy": (Greedy(), {}),
    "nucleus": (Nucleus(1, 0.9, 0.9), {"do_sample": True, "temperature": 0.9, "top_p": 0.9, "top_k": 0}),
    "beam 3": (Beam(3), {"num_beams": 3}),
}


class _Sides:
    def __init__(self, folder: str, dtype: str) -> None:
        base = pretrained.bart(folder, dtype)
        self._module, self._params = base.module, pretrained.cast_matrices(base.params(), dtype, "tokens")
        self._device = "cuda" if jax.default_backend() == "gpu" else "cpu"
        peer = transformers.BartForConditionalGeneration.from_pretrained(folder, dtype=getattr(torch, dtype))
        self._peer = peer.to(self._device).eval()  # type: ignore[arg-type, unused-ignore]
        ids = {"decoder_start_token_id": 2, "eos_token_id": 2, "forced_eos_token_id": 2, "pad_token_id": 1}
        self._peer.generation_config = transformers.GenerationConfig(**ids)

    def ours(self, source: np.ndarray, search: str) -> np.ndarray:
        return np.asarray(
            generate(self._module, self._params, source, source > 0, _SEARCHES[search][0], TOKENS, TOKENS)
        )

    def peer(self, source: np.ndarray, search: str) -> np.ndarray:
        lengths = {"max_new_tokens": TOKENS, "min_new_tokens": TOKENS - 1}
        with torch.inference_mode():
            tokens = self._peer.generate(torch.tensor(source, device=self._device), **lengths, **_SEARCHES[search][1])
        return tokens[:, 1:].cpu().numpy()


def _source(stories: int) -> np.ndarray:
    return np.random.default_rng(stories).integers(4, 20_000, (stories, TOKENS))


def run(options: argparse.Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        if options.random_weights:
            torch.manual_seed(0)
            transformers.BartForConditionalGeneration(transformers.BartConfig(**_BASE)).save_pretrained(folder)
        else:
            folder = str(weights.locate("facebook/bart-base"))
        many = 256 if jax.default_backend() == "gpu" else 32
        for dtype in ("float32", "bfloat16"):
            sides = _Sides(folder, dtype)
            if dtype == "float32":
                with jax.default_matmul_precision("highest"):
                    np.testing.assert_array_equal(sides.ours(_source(2), "greedy"), sides.peer(_source(2), "greedy"))
            for search, stories in (("nucleus", many), ("nucleus", 1), ("beam 3", 32)):
                case = f"{search}, {stories} × {TOKENS} tokens, {dtype}"
                ours, peer = (functools.partial(side, _source(stories), search) for side in (sides.ours, sides.peer))
                yield compare(case, ours, peer, "transformers on PyTorch", options.repeats)
