"""BART reads `<s> photos | concepts ; tags | ... </s>` and writes the passages, each closed by a line break."""

import functools
import re
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from tokenizers import Tokenizer

from vst_jax.component import Losses, Stage, token_losses
from vst_jax.concepts import prose
from vst_jax.config import WINDOW
from vst_jax.data.batches import Example
from vst_jax.decoding.loop import Search, decode
from vst_jax.decoding.rules import Rules, Vocabulary
from vst_jax.errors import UserError
from vst_jax.models import lora, pretrained, ready
from vst_jax.models.bart import Cache, decoding_head, head_logits
from vst_jax.models.bart_writer import PHOTOS_AT, Adapter, BartWriter
from vst_jax.parallel import Batch, Tree, bucket, padded
from vst_jax.writers import MIN_WORDS, Concepts, Writer

_SOURCE_LENGTHS = (16, 64, 80, 96, 128, 256, 512, 1024)
_TARGET_LENGTHS = (48, 64, 80, 96, 128, 192, 256, 512, 1024)
_WORD = re.compile(r" ?\S+|\s+?(?= \S)|\s+")
_MARKUP = re.compile(r"[<>\x00-\x1f\x7f]")  # Special tokens and control characters.


class BartStoryWriter(Writer):
    @functools.cached_property
    def _base(self) -> pretrained.Pretrained:
        base = pretrained.bart(self.recipe.writer.base, self.dtype, self.recipe.writer.dropout, self.recipe.remat)
        if self.recipe.writer.max_tokens > (limit := base.module.shape.max_position_embeddings):
            raise UserError(f"--config.writer.max_tokens must be at most {limit} for {self.recipe.writer.base}")
        return base

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        return self._base.tokenizer()

    @functools.cached_property
    def _separator(self) -> int:
        (token,) = self._encode("\n")
        return token

    def _encode(self, text: str) -> list[int]:
        """BART's tokens never cross the space before a word, so each word is worked out once."""
        return [token for word in _WORD.findall(text) for token in self._word_tokens(word)]

    @functools.cached_property
    def _word_tokens(self) -> Callable[[str], list[int]]:
        return functools.lru_cache(1 << 17)(lambda word: self._tokenizer.encode(word, add_special_tokens=False).ids)

    def learn_words(self, training: Sequence[Example]) -> list[str]:
        """The tokens of the training stories, and of the concepts as they may be written."""
        if not self.recipe.writer.prune_tokens:
            return []
        forms = (form for word in self.lexicon.words for form in (word, f"{word}s", word.capitalize()))
        texts = [f" {text}" for text in (*forms, *(text for story in training for text in story["passages"]))]
        tokens = {token for text in texts for token in self._encode(text)} | {self._separator}
        return [str(self._tokenizer.id_to_token(token)) for token in sorted(tokens)]

    @functools.cached_property
    def _kept(self) -> np.ndarray:
        """The tokens that can be written. Fewer of them shrink the output layer, which is BART's largest."""
        tokens = [self._tokenizer.token_to_id(word) for word in self.words]
        if None in tokens:
            raise UserError(
                f"base model {self.recipe.writer.base}: its tokenizer is not the one this model was made on"
            )
        return np.array(tokens or range(self._base.module.shape.vocab_size), np.int32)

    @functools.cached_property
    def _outputs(self) -> np.ndarray:
        """Each token's place in `_kept`, or -1. The last entry is for -1 itself."""
        places = np.full(self._base.module.shape.vocab_size + 1, -1, np.int32)
        places[self._kept] = np.arange(len(self._kept))
        return places

    def _length(self, needed: int, lengths: tuple[int, ...]) -> int:
        return min(bucket(needed, lengths), self._base.module.shape.max_position_embeddings)

    def build(self) -> BartWriter:
        bart = self._base.module
        return BartWriter(bart, Adapter(bart.shape.d_model, self.recipe.writer, self.dtype))

    def stages(self) -> list[Stage]:
        config = self.recipe.writer
        return [Stage("projection", config.projection_schedule, ("adapter",)), Stage("writer", config.schedule)]

    @functools.cached_property
    def constants(self) -> Tree:
        return {"bart": self.compact(self._base.params())} if self.recipe.writer.lora_rank else {}

    def compact(self, bart: Tree) -> Tree:
        return pretrained.cast_matrices(bart, self.dtype, "tokens")

    def init(self, key: Array, inputs: Batch) -> Tree:
        adapter_key, lora_key = jax.random.split(key)
        params = {"adapter": self.module.adapter.init(adapter_key, inputs["features"])["params"]}
        if rank := self.recipe.writer.lora_rank:
            return params | {"lora": lora.init(self.constants["bart"], rank, lora_key)}
        return params | {"bart": self._base.params()}

    def _source_rows(self, batch: Batch, concepts: list[Concepts]) -> tuple[list[list[int]], list[list[int]]]:
        """Each story's tokens, and the photo that each belongs to."""
        config, shape = self.recipe.writer, self._base.module.shape
        rows, owners = [], []
        for plan, tags in zip(concepts, batch["tags"][..., : config.tags].tolist(), strict=True):
            row, owner = [shape.bos_token_id] + [shape.pad_token_id] * WINDOW, [-1, *range(WINDOW)]
            for photo, words in enumerate(plan if config.concepts or config.tags else ()):
                seeds = self.lexicon.spell(tags[photo])
                parts = (words if config.concepts else []) + ([";", *seeds] if seeds else [])
                tokens = [self._separator, *(token for part in parts for token in self._word_tokens(f" {part}"))]
                row, owner = row + tokens, owner + [photo] * len(tokens)
            rows.append([*row, shape.eos_token_id])
            owners.append(owner)
        return rows, owners

    def _target_rows(self, batch: Batch) -> list[list[int]]:
        return [
            [token for text in passages[:count] for token in (*self._encode(f" {text}"), self._separator)]
            for passages, count in zip(batch["passages"], batch["photo_mask"].sum(axis=1), strict=True)
        ]

    def lengths(self, batch: Batch) -> dict[str, Sequence[int]]:
        """Noise drops more tokens than it adds. In the rare story where it does not, the last tags are cut."""
        targets, sources = self._target_rows(batch), self._source_rows(batch, self.gold_concepts(batch))[0]
        return {"target_length": list(map(len, targets)), "source_length": list(map(len, sources))}

    def source(self, batch: Batch, concepts: list[Concepts]) -> Batch:
        shape, (rows, owners) = self._base.module.shape, self._source_rows(batch, concepts)
        length = self._length(batch.get("source_length", max(map(len, rows))), _SOURCE_LENGTHS)
        mask = padded(rows, length) >= 0
        mask[:, PHOTOS_AT : PHOTOS_AT + WINDOW] = batch["photo_mask"]
        return {
            "features": batch["features"],
            "photo_mask": batch["photo_mask"],
            "source": padded(rows, length, shape.pad_token_id),
            "source_photo": padded(owners, length),
            "source_mask": mask,
        }

    def target(self, batch: Batch) -> Batch:
        target = padded(self._target_rows(batch), self._length(batch["target_length"], _TARGET_LENGTHS))
        ends = target == self._separator
        # A token of a validation story that cannot be written is left out of the loss.
        return {"target": self._outputs[target], "target_photo": (ends.cumsum(axis=1) - ends).astype(np.int32)}

    def loss(self, params: Tree, constants: Tree, inputs: Batch, rngs: dict[str, Array]) -> Losses:
        weights = constants | params
        variables = {"lora": {"bart": weights.pop("lora", {})}, "params": weights}
        return token_losses(self.module.apply(variables, inputs, jnp.asarray(self._kept), rngs=rngs), inputs["target"])

    def decoding_weights(self, params: Tree) -> Tree:
        bart = lora.merge(self._base.params(), params["lora"]) if "lora" in params else params["bart"]
        return {
            "adapter": params["adapter"],
            "bart": self.compact(bart),
            "head": decoding_head(bart, self._kept, self.dtype),
        }

    def ready_weights(self, params: Tree) -> Tree:
        make = functools.partial(self.decoding_weights, params)
        return ready.cached(self._base.folder, (params, self._kept, self.dtype), make) if "lora" in params else make()

    def vocabulary(self, placeholders: bool) -> Vocabulary:
        texts = self._tokenizer.decode_batch(self._kept[:, None].tolist(), skip_special_tokens=False)
        banned = np.array([not text.strip() or bool(_MARKUP.search(text)) for text in texts])
        if not placeholders:
            banned |= [text.strip().lower() in prose.PLACEHOLDERS or "[" in text or "]" in text for text in texts]
        starts_word = np.array([text[:1] == " " and text[1:2].isalnum() for text in texts])
        content = starts_word & [text.strip().lower() not in prose.FUNCTION_WORDS for text in texts]
        ends_sentence = np.array([bool(prose.SENTENCE_END.search(text)) for text in texts])
        return Vocabulary(
            int(self._outputs[self._separator]), *map(jnp.asarray, (banned, starts_word, ends_sentence, content))
        )

    def generate(self, weights: Tree, source: Batch, keys: Array, vocabulary: Vocabulary, search: Search) -> Array:
        shape, length = self._base.module.shape, self.recipe.writer.max_tokens
        apply = functools.partial(self.module.apply, {"params": weights})
        context = apply(source, jnp.asarray(self._kept), method="encode")

        def step(cache: Tree, last: Array, position: Array, closed: Array) -> tuple[Array, Tree]:
            x, cache = apply(context, last[:, None], closed[:, None], cache, position, method="decode")
            return head_logits(weights["head"], x[:, 0]), cache

        photos, reserve = jnp.sum(source["photo_mask"], axis=1), length // (2 * WINDOW)
        rules = Rules(vocabulary, photos, MIN_WORDS, max(reserve, 1), self.recipe.decoding.no_repeat_ngram)
        cache = Cache.empty(shape, self.dtype, len(photos) * search.lanes, search.group, length)
        return decode(step, cache, vocabulary.end, length, rules, search, keys)

    def passages(self, tokens: np.ndarray) -> list[str]:
        return self._tokenizer.decode(self._kept[tokens[tokens >= 0]].tolist()).split("\n")[:-1]


COMPONENT = BartStoryWriter
