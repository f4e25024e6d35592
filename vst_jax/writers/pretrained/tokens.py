"""A base model's tokens: how a text is encoded in them, and the part of them that a writer may write."""

import collections
import functools
import re
from collections.abc import Iterable, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int
from tokenizers import Tokenizer

from vst_jax.decoding.rules import Vocabulary
from vst_jax.errors import UserError
from vst_jax.text import prose, safety
from vst_jax.types.drafts import Passages
from vst_jax.types.examples import Example
from vst_jax.types.windows import Role

_PLACEHOLDERS = prose.PLACEHOLDERS | {"locations", "organizations"}
_CHUNK = re.compile(r" ?\S+|\s+?(?= \S)|\s+")  # No token crosses the border between two of these.
_MARKUP = re.compile(r"[<>\x00-\x1f\x7f]")  # It finds special tokens and control characters.
_CACHED_CHUNKS = 1 << 17


class TextEncoder:
    """Encodes texts with a byte-level tokenizer, and remembers the tokens of each word."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self._encode_chunk = functools.lru_cache(_CACHED_CHUNKS)(self._encode_uncached)
        line_break = self._encode_chunk("\n")
        if len(line_break) != 1:
            raise UserError("the writer's base model needs a byte-level tokenizer, with one token for a line break")
        self.separator = line_break[0]  # It closes each passage.

    def _encode_uncached(self, chunk: str) -> list[int]:
        return self.tokenizer.encode(chunk, add_special_tokens=False).ids

    def __call__(self, text: str) -> list[int]:
        """Returns the tokens of a text that follows a space."""
        return [token for chunk in _CHUNK.findall(f" {text}") for token in self._encode_chunk(chunk)]

    def needed(self, concepts: Iterable[str], training: Sequence[Example], others: Iterable[str] = ()) -> list[str]:
        """Returns the names of the tokens that a writer needs for the concepts and the training texts, and `others`."""
        forms = (form for word in concepts for form in (word, f"{word}s", word.capitalize()))
        tokens = {token for form in forms for token in self(form)} | {self.separator, *self.ids(others)}
        in_utterances = collections.Counter[int]()
        for example in training:
            used = (token for text in (*example.passages, *filter(None, [example.title])) for token in self(text))
            if example.window.roles[0] == Role.CHAT:
                in_utterances.update(used)
            else:
                tokens.update(used)
        # Utterances are full of typing slips, so a token must come twice there.
        tokens |= {token for token, count in in_utterances.items() if count > 1}
        return [str(self.tokenizer.id_to_token(token)) for token in sorted(tokens)]

    def ids(self, names: Iterable[str]) -> list[int]:
        """Returns the tokens that have these names."""
        tokens = []
        for name in names:
            token = self.tokenizer.token_to_id(name)
            if token is None:
                raise UserError("the writer's base model has another tokenizer than the one this model was made on")
            tokens.append(token)
        return tokens


class OutputTokens:
    """The tokens that a writer may write, numbered from zero. Fewer of them shrink the model's largest layer."""

    def __init__(self, encode: TextEncoder, names: Sequence[str], vocab_size: int) -> None:
        """Keeps the tokens with these names or, if there are none, all of the base model's."""
        self._encode = encode
        self.base_ids = np.array(encode.ids(names) or range(vocab_size), np.int32)
        # The last entry is for -1, so that padding stays padding.
        self._output_ids = np.full(vocab_size + 1, -1, np.int32)
        self._output_ids[self.base_ids] = np.arange(len(self.base_ids))
        self.end = int(self._output_ids[encode.separator])  # The token that closes a passage.

    def from_base(self, tokens: Int[np.ndarray, "*tokens"]) -> Int[np.ndarray, "*tokens"]:
        """Returns the output token for each of the base model's, or -1 for one that is not kept."""
        return self._output_ids[tokens]

    def encode(self, text: str) -> list[int]:
        """Returns the output tokens of a text that follows a space, with -1 for one that is not kept."""
        return self._output_ids[self._encode(text)].tolist()

    def can_spell(self, text: str) -> bool:
        """Says whether a text is in ASCII, and all its tokens are kept. A writer cannot learn to copy other bytes."""
        return text.isascii() and -1 not in self.encode(text)

    def decode(self, tokens: Int[np.ndarray, " length"]) -> Passages:
        """Returns the closed passages in a row of output tokens."""
        text = self._encode.tokenizer.decode(self.base_ids[tokens[tokens >= 0]].tolist())
        return text.split("\n")[:-1]

    def vocabulary(self, placeholders: bool, bare_space: bool) -> Vocabulary:
        """Describes each output token for the logit processors. A space by itself is banned, unless `bare_space`."""
        texts = self._encode.tokenizer.decode_batch(self.base_ids[:, None].tolist(), skip_special_tokens=False)
        words = [text.strip().lower() for text in texts]
        banned = np.array([not word or word in safety.WORDS for word in words])
        banned |= [bool(_MARKUP.search(text)) for text in texts]
        if not placeholders:
            banned |= [word in _PLACEHOLDERS or "[" in word or "]" in word for word in words]
        banned[self.end] = False
        if bare_space:
            banned &= [text != " " for text in texts]
        starts_word = np.array([text[:1] == " " and text[1:2].isalnum() for text in texts])
        token_of_text = {text: token for token, text in enumerate(texts)}
        lower_case = np.array([token_of_text.get(text.lower(), token) for token, text in enumerate(texts)])
        return Vocabulary(
            self.end,
            banned=jnp.asarray(banned),
            starts_word=jnp.asarray(starts_word),
            continues_word=jnp.asarray(np.array([text[:1].isalnum() for text in texts])),
            ends_sentence=jnp.asarray(np.array([bool(prose.SENTENCE_END.search(text)) for text in texts])),
            is_content_word=jnp.asarray(starts_word & [word not in prose.FUNCTION_WORDS for word in words]),
            lower_case=jnp.asarray(lower_case),
        )
