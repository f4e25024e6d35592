"""Turns photos and texts into vectors, with a pretrained model."""

import functools
import logging
from collections.abc import Sequence

import numpy as np
from jax import Array
from tokenizers import Encoding

from vst_jax.backbones import pretrained, weight_cache
from vst_jax.data.cache import cached_for_photos, model_identity
from vst_jax.parallel.devices import Devices, for_backend, one_device
from vst_jax.parallel.padding import map_by_length
from vst_jax.parallel.threads import thread_map
from vst_jax.photos.reading import Photo, Preprocessor
from vst_jax.storage.files import read_json
from vst_jax.types.trees import AnyArray, Params

_CPU_BATCH_SIZES = (1, 5)
_ACCELERATOR_BATCH_SIZES = (8, 64)
_TEXT_BATCH_SCALE = 3  # SigLIP's batches of texts are this many times as large as those of photos.
_BERT_LENGTHS = (12, 16, 24, 48)  # Texts are padded to one of these, or else to the model's limit.
_BERT_BATCH_TOKENS = 192  # This many tokens take the place of one photo in a batch.
_log = logging.getLogger(__name__)


def _warn_of_cuts(encodings: list[Encoding]) -> None:
    cut = [encoding for encoding in encodings if encoding.overflowing]
    if cut:
        _log.warning("%d texts are embedded by their first %d tokens.", len(cut), len(cut[0]))


def scaled(pixels: AnyArray, preprocessor: Preprocessor) -> AnyArray:
    """Returns a photo's bytes as the numbers that its backbone takes."""
    return (pixels / 255 - np.array(preprocessor.mean, np.float32)) / np.array(preprocessor.std, np.float32)


class _Embedder:
    """Runs a pretrained model on batches of rows. Its weights are loaded when they are first needed."""

    def __init__(self, model: pretrained.Pretrained, devices: Devices | None) -> None:
        self.model = model
        self._devices = devices or one_device()
        self._apply = self._devices.compile_rows(self._forward)

    @functools.cached_property
    def _params(self) -> Params:
        dtype = self.model.module.dtype
        tower = (type(self.model.module).__name__, dtype)
        params = weight_cache.cached(
            self.model.folder, tower, lambda: pretrained.cast_matrices(self.model.params(), dtype)
        )
        return self._devices.replicate(params)

    def _forward(self, params: Params, inputs: AnyArray) -> Array:
        return self.model.module.apply({"params": params}, inputs)

    def _embed(self, inputs: np.ndarray, batch_scale: int = 1) -> np.ndarray:
        sizes = [batch_scale * size for size in for_backend(_CPU_BATCH_SIZES, _ACCELERATOR_BATCH_SIZES)]
        return np.asarray(self._devices.map_rows(self._apply, self._params, inputs, sizes))


class PhotoEmbedder(_Embedder):
    """Embeds photos with a backbone: SigLIP's vision tower, or a ResNet."""

    def __init__(self, name: str, dtype: str, devices: Devices | None = None) -> None:
        super().__init__(pretrained.backbone(name, dtype), devices)
        self.preprocessor = Preprocessor.load(self.model.folder)

    def _forward(self, params: Params, inputs: AnyArray) -> Array:
        return super()._forward(params, scaled(inputs, self.preprocessor))

    def embed_pixels(self, pixels: Sequence[np.ndarray]) -> np.ndarray:
        """Returns a vector for each photo that `pixels` has prepared."""
        return self._embed(np.stack(pixels))

    def pixels(self, photos: Sequence[Photo]) -> list[np.ndarray]:
        """Decodes and resizes photos for the backbone."""
        return thread_map(self.preprocessor.pixels, photos)

    def cached(self, photos: Sequence[Photo], pixels: Sequence[np.ndarray] = ()) -> np.ndarray:
        """Returns a vector for each photo, from the cache if it is there. `pixels` spares decoding them again."""

        def compute(places: Sequence[int]) -> np.ndarray:
            if pixels:
                return self.embed_pixels([pixels[place] for place in places])
            return self([photos[place] for place in places])

        made_by = model_identity(self.model.folder, self.model.module.dtype)
        return np.stack(cached_for_photos("features", made_by, photos, compute))

    def __call__(self, photos: Sequence[Photo]) -> np.ndarray:
        """Returns a vector for each photo."""
        return self.embed_pixels(self.pixels(photos))


class TextEmbedder(_Embedder):
    """Embeds texts with SigLIP's text tower, in the space of its photos."""

    def __init__(self, name: str, dtype: str, devices: Devices | None = None) -> None:
        super().__init__(pretrained.text_tower(name, dtype), devices)
        self._tokenizer = self.model.tokenizer()
        length = self.model.module.config.max_position_embeddings
        pad_token = read_json(self.model.folder / "tokenizer_config.json")["pad_token"]
        self._tokenizer.enable_padding(length=length, pad_id=self._tokenizer.token_to_id(pad_token))
        self._tokenizer.enable_truncation(length)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Returns a vector for each text."""
        encodings = self._tokenizer.encode_batch([text.lower() for text in texts])
        _warn_of_cuts(encodings)
        tokens = np.array([encoding.ids for encoding in encodings], np.int32)
        return self._embed(tokens, batch_scale=_TEXT_BATCH_SCALE)


class BertEmbedder(_Embedder):
    """Embeds texts with BERT. It is fastest on texts of like length."""

    def __init__(self, name: str, dtype: str, devices: Devices | None = None) -> None:
        super().__init__(pretrained.bert(name, dtype), devices)
        self._tokenizer = self.model.tokenizer()
        self._max_length = self.model.module.config.max_position_embeddings
        self._tokenizer.enable_truncation(self._max_length)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Returns a vector for each text."""
        encodings = self._tokenizer.encode_batch(texts)
        _warn_of_cuts(encodings)
        rows = [encoding.ids for encoding in encodings]
        shorter_lengths = [length for length in _BERT_LENGTHS if length < self._max_length]
        return map_by_length(self._embed_padded, rows, [*shorter_lengths, self._max_length])

    def _embed_padded(self, tokens: np.ndarray) -> np.ndarray:
        return self._embed(tokens, batch_scale=max(1, _BERT_BATCH_TOKENS // tokens.shape[1]))
