"""BART's tokens: how a text is spelled in them, and the part of them that a writer may say."""

import collections
import functools
import re
from collections.abc import Iterable, Sequence

import jax.numpy as jnp
import numpy as np
from tokenizers import Tokenizer

from vst_jax.data.batches import CHAT, Example
from vst_jax.decoding.rules import Vocabulary
from vst_jax.errors import UserError
from vst_jax.text import prose, safety

_PLACEHOLDERS = prose.PLACEHOLDERS | {"locations", "organizations"}
_WORD = re.compile(r" ?\S+|\s+?(?= \S)|\s+")
_MARKUP = re.compile(r"[<>\x00-\x1f\x7f]")  # Special tokens and control characters.


class Speller:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        # BART's tokens never cross the space before a word, so each word is worked out once.
        self._word = functools.lru_cache(1 << 17)(lambda word: tokenizer.encode(word, add_special_tokens=False).ids)
        (self.separator,) = self._word("\n")

    def __call__(self, text: str) -> list[int]:
        """The tokens of a text that follows a space."""
        return [token for word in _WORD.findall(f" {text}") for token in self._word(word)]

    def needed(self, concepts: Iterable[str], training: Sequence[Example], others: Iterable[str] = ()) -> list[str]:
        """By name, the tokens of the training stories and of the concepts as they may be written, and `others`."""
        forms = (form for word in concepts for form in (word, f"{word}s", word.capitalize()))
        tokens = {token for form in forms for token in self(form)} | {self.separator}
        chatted = collections.Counter[int]()
        for story in training:
            own = (token for text in story["passages"] for token in self(text))
            (chatted if story["roles"][0] == CHAT else tokens).update(own)
        tokens |= {token for token, count in chatted.items() if count > 1}  # Utterances are full of slips of the hand.
        return [str(self.tokenizer.id_to_token(token)) for token in sorted(tokens | set(self.ids(others)))]

    def ids(self, names: Iterable[str]) -> list[int]:
        tokens = list(map(self.tokenizer.token_to_id, names))
        if None in tokens:
            raise UserError("the writer's base model has another tokenizer than the one this model was made on")
        return tokens  # type: ignore[return-value]


class Outputs:
    """The named tokens or, with no names, all. Fewer of them shrink the output layer, which is BART's largest."""

    def __init__(self, speller: Speller, names: Sequence[str], size: int) -> None:
        self._speller = speller
        self.kept = np.array(speller.ids(names) or range(size), np.int32)
        # Each token's place in `kept`, or -1. The last entry is for -1 itself.
        self.places = np.full(size + 1, -1, np.int32)
        self.places[self.kept] = np.arange(len(self.kept))

    def encode(self, text: str) -> list[int]:
        """Returns the output tokens of a text that follows a space. A token that is not kept becomes -1."""
        return self.places[self._speller(text)].tolist()

    def passages(self, outputs: np.ndarray) -> list[str]:
        return self._speller.tokenizer.decode(self.kept[outputs[outputs >= 0]].tolist()).split("\n")[:-1]

    def vocabulary(self, placeholders: bool) -> Vocabulary:
        texts = self._speller.tokenizer.decode_batch(self.kept[:, None].tolist(), skip_special_tokens=False)
        banned = np.array([not text.strip() or bool(_MARKUP.search(text)) for text in texts])
        banned |= [text.strip().lower() in safety.WORDS for text in texts]
        if not placeholders:
            banned |= [text.strip().lower() in _PLACEHOLDERS or "[" in text or "]" in text for text in texts]
        starts_word = np.array([text[:1] == " " and text[1:2].isalnum() for text in texts])
        end = int(self.places[self._speller.separator])
        banned[end] = False
        tokens_by_text = {text: token for token, text in enumerate(texts)}
        return Vocabulary(
            end,
            banned=jnp.asarray(banned),
            starts_word=jnp.asarray(starts_word),
            continues_word=jnp.asarray(np.array([text[:1].isalnum() for text in texts])),
            ends_sentence=jnp.asarray(np.array([bool(prose.SENTENCE_END.search(text)) for text in texts])),
            is_content_word=jnp.asarray(
                starts_word & [text.strip().lower() not in prose.FUNCTION_WORDS for text in texts]
            ),
            lower_case=jnp.asarray(
                np.array([tokens_by_text.get(text.lower(), token) for token, text in enumerate(texts)])
            ),
        )
