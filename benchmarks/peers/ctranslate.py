"""Runs BART in CTranslate2, on all cores, with its weights packed ahead."""

import os
import tempfile
import types
from typing import Any

import ctranslate2
import numpy as np
import transformers

_SEARCHES: dict[str, dict[str, Any]] = {
    "greedy": {"beam_size": 1},
    "nucleus": {"beam_size": 1, "sampling_topk": 0, "sampling_topp": 0.9, "sampling_temperature": 0.9},
    "beam 3": {"beam_size": 3},
}


class _Converter(ctranslate2.converters.TransformersConverter):
    def load_model(self, *arguments: Any, **settings: Any) -> Any:
        model = super().load_model(*arguments, **settings)
        model.config.normalize_before = False  # The converter asks, and transformers 5 no longer says.
        return model

    def load_tokenizer(self, *_arguments: Any, **_settings: Any) -> Any:
        """Returns a stand-in for the tokenizer, which names each token by its id."""
        size = transformers.AutoConfig.from_pretrained(self._model_name_or_path).vocab_size
        vocabulary = {str(token): token for token in range(size)}
        specials = {"bos_token": "0", "eos_token": "2", "unk_token": "3"}
        return types.SimpleNamespace(get_vocab=lambda: vocabulary, convert_ids_to_tokens=str, **specials)


class Decoder:
    """The side of the decoding benchmark that runs CTranslate2."""

    def __init__(self, folder: str, compute_type: str) -> None:
        os.environ["CT2_USE_EXPERIMENTAL_PACKED_GEMM"] = "1"
        with tempfile.TemporaryDirectory() as converted:
            _Converter(folder).convert(converted, force=True)
            self._model = ctranslate2.Translator(
                converted, compute_type=compute_type, intra_threads=len(os.sched_getaffinity(0))
            )

    def decode(self, source: np.ndarray, search: str, tokens: int) -> np.ndarray:
        """Returns a given number of tokens for each row of `source`, by the named search."""
        lengths = {"min_decoding_length": tokens, "max_decoding_length": tokens}
        results = self._model.translate_batch(source.astype(str).tolist(), **lengths, **_SEARCHES[search])
        return np.array([result.hypotheses[0] for result in results], int)
