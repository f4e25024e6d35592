"""SigLIP in transformers on PyTorch, with files decoded on all cores."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
import transformers
from transformers.image_utils import load_image

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_BATCH = {"photos": 10, "texts": 30}


class Embedder:
    def __init__(self, folder: str, dtype: str) -> None:
        model: Any = transformers.SiglipModel.from_pretrained(folder, dtype=getattr(torch, dtype))
        self._model, self._processor = model.to(DEVICE).eval(), transformers.AutoImageProcessor.from_pretrained(folder)
        self._tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_file=f"{folder}/tokenizer.json", pad_token="</s>"
        )

    @torch.inference_mode()
    def _embed(self, tower: Any, inputs: torch.Tensor, size: int) -> np.ndarray:
        return torch.cat([tower(part.to(DEVICE)).pooler_output for part in inputs.split(size)]).float().cpu().numpy()

    def photos(self, paths: list[str]) -> np.ndarray:
        with ThreadPoolExecutor() as pool:
            pixels = list(
                pool.map(lambda path: self._processor(load_image(path), return_tensors="pt").pixel_values, paths)
            )
        return self._embed(self._model.vision_model, torch.cat(pixels), _BATCH["photos"])

    def texts(self, texts: list[str]) -> np.ndarray:
        tokens = self._tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt").input_ids
        return self._embed(self._model.text_model, tokens, _BATCH["texts"])
