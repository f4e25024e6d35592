"""The prompt, which is `<s> photos voice (note) | concepts ; tags | concepts ; tags ... </s>`.

Each bar stands for a line break. Any caption of a photo comes before its concepts.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Bool, Float, Int

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import WINDOW
from vst_jax.parallel.padding import padded
from vst_jax.personas.table import Personas
from vst_jax.types.drafts import Request
from vst_jax.types.options import NO_PERSONA, Options
from vst_jax.types.trees import AnyArray
from vst_jax.types.windows import WindowBatch
from vst_jax.writers.pretrained.config import PretrainedWriterConfig
from vst_jax.writers.pretrained.tokens import TextEncoder

PHOTO_SLOTS = slice(1, 1 + WINDOW)  # The projected photos take the place of these tokens, which follow <s>.
_NO_PHOTO = -1
_VOICE = -2  # This stands in `token_photo` for the tokens that name the voice.


class TextPrompt(struct.PyTreeNode):
    """What a pretrained model reads for a batch of windows."""

    features: Float[AnyArray, "batch photos features"]
    roles: Int[AnyArray, "batch photos"]
    persona: Int[AnyArray, " batch"]
    tokens: Int[AnyArray, "batch source"]
    token_photo: Int[AnyArray, "batch source"]  # The photo that each token is about, or a negative number.
    token_mask: Bool[AnyArray, "batch source"]
    strength: Float[AnyArray, " batch"] | None = None  # Each voice's strength, if the batch is written with guidance.

    def with_unvoiced_copy(self) -> Self:
        """Returns a batch of twice the size: these rows, and then the same rows without their voices."""
        unvoiced = self.replace(
            persona=jnp.full_like(self.persona, NO_PERSONA), token_mask=self.token_mask & (self.token_photo != _VOICE)
        )
        return jax.tree.map(lambda *halves: jnp.concatenate(halves), self, unvoiced)


class SpecialTokens(NamedTuple):
    """The base model's tokens that open, close and pad a prompt."""

    start: int
    end: int
    pad: int


class _Row(NamedTuple):
    tokens: list[int]
    photos: list[int]


class PromptBuilder:
    """Lays requests out as prompts."""

    def __init__(
        self,
        config: PretrainedWriterConfig,
        special: SpecialTokens,
        encode: TextEncoder,
        lexicon: Lexicon,
        personas: Personas,
    ) -> None:
        self._config = config
        self._special = special
        self._encode = encode
        self._lexicon = lexicon
        self._voice_names = personas.names
        self._voice_rows = personas.stand_ins.tolist()

    def voice(self, options: Options) -> int:
        """Returns the row of the voice that a story is written in, or `NO_PERSONA`."""
        has_voice = options.persona != NO_PERSONA and options.strength > 0
        return self._voice_rows[options.persona] if has_voice else NO_PERSONA

    def length(self, request: Request) -> int:
        """Returns the number of tokens in a request's prompt."""
        return len(self._row(request).tokens)

    def build(self, requests: Sequence[Request], length: int) -> TextPrompt:
        """Returns the prompts of some requests, each padded or cut to `length` tokens."""
        windows = WindowBatch.stack([request.window for request in requests])
        rows = [self._row(request) for request in requests]
        tokens = padded([row.tokens for row in rows], length)
        token_mask = tokens >= 0
        token_mask[:, PHOTO_SLOTS] = windows.photo_mask
        return TextPrompt(
            features=windows.features,
            roles=windows.roles,
            persona=np.array([self.voice(request.options) for request in requests], np.int32),
            tokens=np.where(tokens >= 0, tokens, self._special.pad),
            token_photo=padded([row.photos for row in rows], length, _NO_PHOTO),
            token_mask=token_mask,
        )

    def _row(self, request: Request) -> _Row:
        row = _Row([self._special.start, *[self._special.pad] * WINDOW], [_NO_PHOTO, *range(WINDOW)])

        def add(tokens: list[int], photo: int) -> None:
            row.tokens.extend(tokens)
            row.photos.extend([photo] * len(tokens))

        voice = self.voice(request.options)
        if voice != NO_PERSONA:
            # The model knows what most traits mean, and so starts from more than their few utterances could teach it.
            add(self._encode(self._voice_names[voice]), _VOICE)
        if self._config.notes and request.options.about:
            add(self._encode(f"({request.options.about})"), _NO_PHOTO)
        if self._config.concepts or self._config.tags:
            for photo in range(len(request.window)):
                text = self._photo_text(request, photo)
                add([self._encode.separator, *(self._encode(text) if text else ())], photo)
        add([self._special.end], _NO_PHOTO)
        return row

    def _photo_text(self, request: Request, photo: int) -> str:
        concepts = request.concepts[photo] if self._config.concepts else []
        tags = request.window.tags[photo].tolist()
        caption = request.window.captions[photo] if self._config.captions and request.window.captions else ""
        if caption:
            said = self._lexicon.concepts_of(" ".join([caption, *concepts]))
            tags = [tag for tag in tags if tag not in said][: self._config.caption_tags]
            concepts = [caption, *concepts]
        words = self._lexicon.decode(tags[: self._config.tags])
        return " ".join([*concepts, ";", *words] if words else concepts)
