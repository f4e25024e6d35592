"""BART reads `<s> photos voice | concepts ; tags | ... </s>` and writes the passages, each closed by a line break."""

import collections
import functools
import re
import sys
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from tokenizers import Tokenizer

from vst_jax.component import Losses, Stage, token_losses
from vst_jax.concepts import prose, sensitive
from vst_jax.concepts.personas import Personas
from vst_jax.config import WINDOW
from vst_jax.data.batches import CHAT, Example
from vst_jax.decoding.loop import Search, decode
from vst_jax.decoding.rules import Rules, Vocabulary
from vst_jax.errors import UserError
from vst_jax.models import lora, pretrained, ready
from vst_jax.models.bart import Cache, decoding_head, head_logits
from vst_jax.models.bart_writer import PHOTOS_AT, Adapter, BartWriter
from vst_jax.parallel import Batch, Tree, bucket, padded
from vst_jax.writers import MIN_WORDS, Concepts, Writer, _wishes

_SOURCE_LENGTHS = (16, 64, 80, 96, 128, 256, 512, 1024)
_TARGET_LENGTHS = (48, 64, 80, 96, 128, 192, 256, 512, 1024)
_VOICE = -2  # Stands for the photo of the tokens that name the voice.
_UNSAID = prose.PLACEHOLDERS | {"locations", "organizations"} | sensitive.WORDS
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
        tokens = {token for form in forms for token in self._encode(f" {form}")} | {self._separator}
        chatted = collections.Counter[int]()
        for story in training:
            own = (token for text in story["passages"] for token in self._encode(f" {text}"))
            (chatted if story["roles"][0] == CHAT else tokens).update(own)
        tokens |= {token for token, count in chatted.items() if count > 1}  # Utterances are full of slips of the hand.
        return [str(self._tokenizer.id_to_token(token)) for token in sorted(tokens)]

    def adopt_words(self, words: list[str], training: Sequence[Example]) -> list[str]:
        """No parameter depends on the tokens kept, so new stories can bring their own."""
        return (
            sorted({*words, *self.learn_words(training)}, key=lambda word: self._tokenizer.token_to_id(word) or 0)
            if words
            else []
        )

    @functools.cached_property
    def personas(self) -> list[str]:  # type: ignore[override]
        return Personas.from_part(self.others["personas"]).names if self.recipe.writer.voices else []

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
        return BartWriter(bart, Adapter(bart.shape.d_model, self.recipe.writer, self.dtype, len(self.personas)))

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
        adapter = self.module.adapter.init(
            adapter_key, method=lambda own: (own(inputs["features"]), own.photo_marks(inputs))
        )
        params = {"adapter": adapter["params"]}
        if rank := self.recipe.writer.lora_rank:
            return params | {"lora": lora.init(self.constants["bart"], rank, lora_key)}
        return params | {"bart": self._base.params()}

    def _voices(self, batch: Batch) -> np.ndarray:
        voices = batch.get("persona", np.full(len(batch["tags"]), -1, np.int32))
        return np.where(batch.get("strength", 1) > 0, voices, -1)

    def _source_rows(self, batch: Batch, concepts: list[Concepts]) -> tuple[list[list[int]], list[list[int]]]:
        """Each story's tokens, and the photo that each belongs to."""
        config, shape = self.recipe.writer, self._base.module.shape
        rows, owners = [], []
        for plan, tags, persona in zip(
            concepts, batch["tags"][..., : config.tags].tolist(), self._voices(batch), strict=True
        ):
            # BART knows what most traits mean, and so starts from more than their few utterances could teach it.
            voice = self._encode(f" {self.personas[persona]}") if persona >= 0 else []
            row = [shape.bos_token_id, *[shape.pad_token_id] * WINDOW, *voice]
            owner = [-1, *range(WINDOW), *[_VOICE] * len(voice)]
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
        """Noise adds few tokens, if any. In the rare story where they do not fit, the last tags are cut."""
        targets, sources = self._target_rows(batch), self._source_rows(batch, self.gold_concepts(batch))[0]
        return {
            "target_length": list(map(len, targets)),
            "source_length": [len(row) + 3 * ("planned" in batch) for row in sources],
        }

    @property
    def limits(self) -> dict[str, int]:
        return {"target_length": self._length(sys.maxsize, _TARGET_LENGTHS)}

    def source(self, batch: Batch, concepts: list[Concepts]) -> Batch:
        shape, (rows, owners) = self._base.module.shape, self._source_rows(batch, concepts)
        length = self._length(batch.get("source_length", max(map(len, rows))), _SOURCE_LENGTHS)
        mask = padded(rows, length) >= 0
        mask[:, PHOTOS_AT : PHOTOS_AT + WINDOW] = batch["photo_mask"]
        return {
            "features": batch["features"],
            "photo_mask": batch["photo_mask"],
            "roles": batch["roles"],
            "persona": self._voices(batch),
            "source": padded(rows, length, shape.pad_token_id),
            "source_photo": padded(owners, length),
            "source_mask": mask,
        }

    def _spelling(self, word: str) -> list[int]:
        return self._outputs[self._encode(f" {word}")].tolist()

    def wishes(self, batch: Batch, concepts: list[Concepts]) -> Batch:
        config, stories, wishes = self.recipe.decoding, len(concepts), {}
        included, excluded = batch.get("included", [[]] * stories), batch.get("excluded", [[]] * stories)
        if (self._voices(batch) >= 0).any():
            wishes["strength"] = batch.get("strength", np.full(stories, config.strength, np.float32))
        if config.plan_boost or any(map(any, included)) or any(excluded):
            wishes["nudges"] = _wishes.nudges(self._spelling, concepts, config.plan_boost, included, excluded)
        return wishes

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
            banned |= [text.strip().lower() in _UNSAID or "[" in text or "]" in text for text in texts]
        starts_word = np.array([text[:1] == " " and text[1:2].isalnum() for text in texts])
        content = starts_word & [text.strip().lower() not in prose.FUNCTION_WORDS for text in texts]
        ends_sentence = np.array([bool(prose.SENTENCE_END.search(text)) for text in texts])
        return Vocabulary(
            int(self._outputs[self._separator]), *map(jnp.asarray, (banned, starts_word, ends_sentence, content))
        )

    def generate(self, weights: Tree, source: Batch, keys: Array, vocabulary: Vocabulary, search: Search) -> Array:
        """In a voice, each story is also followed without it, and the logits move away from those by `strength`."""
        shape, length, config = self._base.module.shape, self.recipe.writer.max_tokens, self.recipe.decoding
        apply = functools.partial(self.module.apply, {"params": weights})
        nudges, strength = source.pop("nudges", None), source.pop("strength", None)
        photos, reserve = jnp.sum(source["photo_mask"], axis=1), length // (2 * WINDOW)
        if strength is not None:
            unvoiced = {
                "persona": jnp.full_like(source["persona"], -1),
                "source_mask": source["source_mask"] & (source["source_photo"] != _VOICE),
            }
            source = jax.tree.map(lambda *both: jnp.concatenate(both), source, source | unvoiced)
        context, sets = apply(source, jnp.asarray(self._kept), method="encode"), len(source["persona"]) // len(photos)

        def step(cache: Tree, last: Array, position: Array, closed: Array) -> tuple[Array, Tree]:
            tokens, photo = (jnp.tile(own, sets)[:, None] for own in (last, closed))
            x, cache = apply(context, tokens, photo, cache, position, method="decode")
            logits = head_logits(weights["head"], x[:, 0])
            return (logits if strength is None else _wishes.guided(logits, strength.repeat(search.lanes))), cache

        rules = Rules(
            vocabulary,
            photos,
            MIN_WORDS,
            max(reserve, 1),
            config.no_repeat_ngram,
            config.repeat_penalty,
            nudges,
            config.min_words,
        )
        cache = Cache.empty(shape, self.dtype, sets * len(photos) * search.lanes, search.group, length)
        return decode(step, cache, vocabulary.end, length, rules, search, keys)

    def passages(self, tokens: np.ndarray) -> list[str]:
        return self._tokenizer.decode(self._kept[tokens[tokens >= 0]].tolist()).split("\n")[:-1]


COMPONENT = BartStoryWriter
