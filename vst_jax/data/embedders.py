"""Photos and texts to vectors, with a pretrained model."""

import functools
import logging
from collections.abc import Sequence

import numpy as np
from jax import Array
from tokenizers import Encoding

from vst_jax.backbones import pretrained, weight_cache
from vst_jax.parallel.devices import Devices, for_backend, one_device
from vst_jax.parallel.padding import map_by_length
from vst_jax.parallel.threads import thread_map
from vst_jax.photos.reading import Photo, Preprocessor
from vst_jax.storage.files import read_json
from vst_jax.types.trees import PyTree

_BATCH_SIZES = (1, 5), (8, 64)
_TEXT_LENGTHS = (12, 16, 24, 48)


def _counting_cuts(encodings: list[Encoding]) -> list[Encoding]:
    if cut := [encoding for encoding in encodings if encoding.overflowing]:
        logging.getLogger(__name__).warning("%d texts are embedded by their first %d tokens.", len(cut), len(cut[0]))
    return encodings


class _Embedder:
    def __init__(self, model: pretrained.Pretrained, devices: Devices | None) -> None:
        self.model, self._devices = model, devices or one_device()
        self._apply = self._devices.compile_rows(self._forward)

    @functools.cached_property
    def _params(self) -> PyTree:
        model, dtype = self.model, self.model.module.dtype
        tower = (type(model.module).__name__, dtype)
        return self._devices.replicate(
            weight_cache.cached(model.folder, tower, lambda: pretrained.cast_matrices(model.params(), dtype))
        )

    def _forward(self, params: PyTree, inputs: Array) -> Array:
        return self.model.module.apply({"params": params}, inputs)

    def _embed(self, inputs: np.ndarray, scale: int = 1) -> np.ndarray:
        sizes = [scale * size for size in for_backend(*_BATCH_SIZES)]
        return self._devices.map_rows(self._apply, self._params, inputs, sizes)


class PhotoEmbedder(_Embedder):
    def __init__(self, name: str, dtype: str, devices: Devices | None = None) -> None:
        super().__init__(pretrained.backbone(name, dtype), devices)
        self.preprocessor = Preprocessor.load(self.model.folder)

    def _forward(self, params: PyTree, inputs: Array) -> Array:
        mean, std = np.array([self.preprocessor.mean, self.preprocessor.std], np.float32)
        return super()._forward(params, (inputs / 255 - mean) / std)

    def embed_pixels(self, pixels: Sequence[np.ndarray]) -> np.ndarray:
        return self._embed(np.stack(pixels))

    def pixels(self, photos: Sequence[Photo]) -> list[np.ndarray]:
        return thread_map(self.preprocessor.pixels, photos)

    def __call__(self, photos: Sequence[Photo]) -> np.ndarray:
        return self.embed_pixels(self.pixels(photos))


class TextEmbedder(_Embedder):
    def __init__(self, name: str, dtype: str, devices: Devices | None = None) -> None:
        super().__init__(pretrained.text_tower(name, dtype), devices)
        self._tokenizer = self.model.tokenizer()
        length = self.model.module.config.max_position_embeddings
        pad = read_json(self.model.folder / "tokenizer_config.json")["pad_token"]
        self._tokenizer.enable_padding(length=length, pad_id=self._tokenizer.token_to_id(pad))
        self._tokenizer.enable_truncation(length)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        encodings = _counting_cuts(self._tokenizer.encode_batch([text.lower() for text in texts]))
        return self._embed(np.array([encoding.ids for encoding in encodings], np.int32), scale=3)


class BertEmbedder(_Embedder):
    """Fastest on texts of like length."""

    def __init__(self, name: str, dtype: str, devices: Devices | None = None) -> None:
        super().__init__(pretrained.bert(name, dtype), devices)
        self._tokenizer, self._limit = self.model.tokenizer(), self.model.module.config.max_position_embeddings
        self._tokenizer.enable_truncation(self._limit)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        rows = [encoding.ids for encoding in _counting_cuts(self._tokenizer.encode_batch(texts))]
        lengths = [*(length for length in _TEXT_LENGTHS if length < self._limit), self._limit]
        return map_by_length(lambda tokens: self._embed(tokens, max(1, 192 // tokens.shape[1])), rows, lengths)
