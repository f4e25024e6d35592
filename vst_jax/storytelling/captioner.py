"""Says in a sentence what each photo shows, with SmolVLM on the one decoding loop."""

import functools
import re
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int, UInt8

from vst_jax.backbones import pretrained, weight_cache
from vst_jax.config import CaptionerConfig
from vst_jax.data.cache import cached_for_photos, model_identity
from vst_jax.data.embedders import scaled
from vst_jax.decoding.loop import decode
from vst_jax.decoding.phrases import BannedPhrases
from vst_jax.decoding.processors import BannedTokens, NoRepeatNgram
from vst_jax.decoding.rules import LogitProcessor, Rules, Vocabulary
from vst_jax.decoding.sampling import Greedy
from vst_jax.nn.cache import Cache
from vst_jax.parallel.devices import Devices, for_backend, one_device
from vst_jax.parallel.padding import padded
from vst_jax.parallel.threads import thread_map
from vst_jax.photos.reading import Photo, Preprocessor
from vst_jax.text import prose, safety
from vst_jax.types.trees import AnyArray, Params

# SmolVLM's chat template, for a photo that is seen whole. The question and the answer's start follow it.
_BEFORE_PHOTO = "<|im_start|>User:<fake_token_around_image><global-img>"
_AFTER_PHOTO = "<fake_token_around_image>{question}<end_of_utterance>\nAssistant:"
# One photo's attention already fills a CPU's cache. Decoding reads all weights at each step, however many rows it has.
_CPU_SEEING_SIZES = (1,)
_CPU_WRITING_SIZES = (5, 16)
_ACCELERATOR_SIZES = (8, 64)


def main_clause(text: str, min_words: int) -> str:
    """Returns a text up to its first comma that follows `min_words` words. An earlier one is mostly in a list."""
    return re.sub(rf"^((?:\S+ ){{{min_words - 1},}}?\S+), .*", r"\1", text)


class Captioner:
    """Captions photos, greedily. Its weights are loaded when they are first needed."""

    def __init__(self, config: CaptionerConfig, dtype: str, devices: Devices | None = None) -> None:
        self._config = config
        self._model = pretrained.smolvlm(config.base, dtype)
        self._preprocessor = Preprocessor.load(self._model.folder)
        self._tokenizer = self._model.tokenizer()
        self._tokenizer.encode_special_tokens = False  # The template is made of them.
        self._devices = devices or one_device()
        self._compiled_see = self._devices.compile_rows(self._see)
        self._compiled_write = self._devices.compile_rows(self._write)

    def __call__(self, photos: Sequence[Photo]) -> list[str]:
        """Returns each photo's caption, or "" for one that would not pass the filter on stories."""
        made_by = [*model_identity(self._model.folder, self._model.module.dtype), repr(self._config)]
        rows = cached_for_photos(
            "captions", made_by, photos, lambda places: self._tokens([photos[at] for at in places])
        )
        texts = (self._tokenizer.decode(row[row >= 0].astype(int).tolist()).strip() for row in rows)
        captions = [prose.finish(main_clause(text, self._config.clause_words)) for text in texts]
        return ["" if safety.offends(caption) else caption for caption in captions]

    def _tokens(self, photos: Sequence[Photo]) -> Int[np.ndarray, "photos length"]:
        """Returns each photo's caption as tokens, padded with -1."""
        pixels = np.stack(thread_map(self._preprocessor.pixels, photos))
        seeing_sizes = for_backend(_CPU_SEEING_SIZES, _ACCELERATOR_SIZES)
        writing_sizes = for_backend(_CPU_WRITING_SIZES, _ACCELERATOR_SIZES)
        embeddings = self._devices.map_rows(self._compiled_see, self._params, pixels, seeing_sizes)
        return np.asarray(self._devices.map_rows(self._compiled_write, self._params, embeddings, writing_sizes))

    @functools.cached_property
    def _params(self) -> Params:
        dtype = self._model.module.dtype

        def compact() -> Params:
            return pretrained.cast_matrices(self._model.params(), dtype, "tokens")

        return self._devices.replicate(weight_cache.cached(self._model.folder, ("SmolVlm", dtype), compact))

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def _see(self, params: Params, pixels: UInt8[AnyArray, "batch side side 3"]) -> Float[Array, "batch tokens width"]:
        return self._model.module.bind({"params": params}).see(scaled(pixels, self._preprocessor))

    def _write(self, params: Params, photos: Float[AnyArray, "batch tokens width"]) -> Int[Array, "batch length"]:
        """Returns each caption's tokens. The prompt's last token is the one that the decoding loop starts from."""
        network = self._model.module.bind({"params": params})
        *after, start = self._encode(_AFTER_PHOTO.format(question=self._config.question))
        _, cache = network.text.prefill(network.prompt(np.array(self._encode(_BEFORE_PHOTO)), photos, np.array(after)))

        def step(cache: Cache, tokens: Array, position: Array, _passage: Array) -> tuple[Array, Cache]:
            return self._model.module.bind({"params": params}).text.step(tokens, cache, position)

        unused_keys = jax.random.split(jax.random.key(0), len(photos))
        rules = self._rules(len(photos))
        return decode(step, cache, start, self._config.max_tokens, rules, Greedy(), unused_keys, Cache.grown)[:, 0]

    def _rules(self, batch: int) -> Rules:
        """Returns the rules under which a caption is one sentence, ended by its full stop."""
        size = self._model.module.text_config.vocab_size
        [full_stop] = self._encode(".")
        is_special = np.isin(range(size), list(self._tokenizer.get_added_tokens_decoder()))
        vocabulary = Vocabulary.plain(size, full_stop).replace(banned=jnp.asarray(is_special))
        phrases = [self._encode(phrase)[::-1] for phrase in self._config.banned]
        banned = padded(phrases or [[]], max(map(len, phrases), default=1))
        processors: list[LogitProcessor] = [
            BannedTokens(),
            BannedPhrases(np.tile(banned, (batch, 1, 1))),
            NoRepeatNgram(self._config.no_repeat_ngram),
        ]
        return Rules(vocabulary, jnp.ones(batch, int), processors)
