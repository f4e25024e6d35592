"""Runs SigLIP in transformers on PyTorch, with files decoded on all cores."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
import transformers
from transformers.image_utils import load_image

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_BATCH = {"photos": 10, "texts": 30}


class Embedder:
    """The side of the features benchmark that runs transformers."""

    def __init__(self, folder: str, dtype: str) -> None:
        model: Any = transformers.SiglipModel.from_pretrained(folder, dtype=getattr(torch, dtype))
        self._model = model.to(DEVICE).eval()
        self._processor = transformers.AutoImageProcessor.from_pretrained(folder)
        self._tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_file=f"{folder}/tokenizer.json", pad_token="</s>"
        )

    @torch.inference_mode()
    def _embed(self, tower: Any, inputs: torch.Tensor, size: int) -> np.ndarray:
        vectors = [tower(part.to(DEVICE)).pooler_output for part in inputs.split(size)]
        return torch.cat(vectors).float().cpu().numpy()

    def _pixels(self, path: str) -> torch.Tensor:
        return self._processor(load_image(path), return_tensors="pt").pixel_values

    def photos(self, paths: list[str]) -> np.ndarray:
        """Returns a vector for each photo file."""
        with ThreadPoolExecutor() as pool:
            pixels = list(pool.map(self._pixels, paths))
        return self._embed(self._model.vision_model, torch.cat(pixels), _BATCH["photos"])

    def texts(self, texts: list[str]) -> np.ndarray:
        """Returns a vector for each text."""
        tokens = self._tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt").input_ids
        return self._embed(self._model.text_model, tokens, _BATCH["texts"])
