"""BART reads `<s> photos voice | concepts ; tags | ... </s>` and writes the passages, each closed by a line break."""

import functools
import sys
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from vst_jax.backbones import pretrained, weight_cache
from vst_jax.backbones.bart import Cache, decoding_head, head_logits
from vst_jax.components.component import Losses, Stage, token_losses
from vst_jax.config import WINDOW
from vst_jax.data.batches import Example
from vst_jax.decoding.guidance import guided
from vst_jax.decoding.loop import Search, decode
from vst_jax.decoding.processors import FirstSentenceLength
from vst_jax.decoding.rules import Vocabulary
from vst_jax.errors import UserError
from vst_jax.models.bart_writer import PHOTOS_AT, Adapter, BartWriter
from vst_jax.nn import lora
from vst_jax.parallel.devices import Batch
from vst_jax.parallel.padding import bucket, padded
from vst_jax.personas.table import NO_PERSONAS, Personas
from vst_jax.types.trees import PyTree
from vst_jax.writers import Concepts, Writer, _steering
from vst_jax.writers._bart_tokens import Outputs, Speller

_SOURCE_LENGTHS = (16, 64, 80, 96, 128, 256, 512, 1024)
_TARGET_LENGTHS = (48, 64, 80, 96, 128, 192, 256, 512, 1024)
_VOICE = -2  # Stands for the photo of the tokens that name the voice.


class BartStoryWriter(Writer):
    @functools.cached_property
    def _base(self) -> pretrained.Pretrained:
        base = pretrained.bart(self.recipe.writer.base, self.dtype, self.recipe.writer.dropout, self.recipe.remat)
        if self.recipe.writer.max_tokens > (limit := base.module.config.max_position_embeddings):
            raise UserError(f"--config.writer.max_tokens must be at most {limit} for {self.recipe.writer.base}")
        return base

    @functools.cached_property
    def _spell(self) -> Speller:
        return Speller(self._base.tokenizer())

    @functools.cached_property
    def _outputs(self) -> Outputs:
        return Outputs(self._spell, self.words, self._base.module.config.vocab_size)

    def learn_words(self, training: Sequence[Example]) -> list[str]:
        return self._spell.needed(self.lexicon.words, training) if self.recipe.writer.prune_tokens else []

    def adopt_words(self, words: list[str], training: Sequence[Example]) -> list[str]:
        """No parameter depends on the tokens kept, so new stories can bring their own."""
        return words and self._spell.needed(self.lexicon.words, training, words)

    @functools.cached_property
    def personas(self) -> Personas:  # type: ignore[override]
        return Personas.from_part(self.others["personas"]) if self.recipe.writer.voices else NO_PERSONAS

    def _length(self, needed: int, lengths: tuple[int, ...]) -> int:
        return min(bucket(needed, lengths), self._base.module.config.max_position_embeddings)

    def build(self) -> BartWriter:
        bart = self._base.module
        return BartWriter(bart, Adapter(bart.config.d_model, self.recipe.writer, self.dtype, len(self.personas.names)))

    def stages(self) -> list[Stage]:
        config = self.recipe.writer
        return [Stage("projection", config.projection_schedule, ("adapter",)), Stage("writer", config.schedule)]

    @functools.cached_property
    def constants(self) -> PyTree:
        return {"bart": self.compact(self._base.params())} if self.recipe.writer.lora_rank else {}

    def compact(self, bart: PyTree) -> PyTree:
        return pretrained.cast_matrices(bart, self.dtype, "tokens")

    def init(self, key: Array, inputs: Batch) -> PyTree:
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
        return np.where(batch.get("strength", 1) > 0, self._voice_rows[voices], -1)

    @functools.cached_property
    def _voice_rows(self) -> np.ndarray:
        """The last entry is for -1, which is no voice."""
        return np.append(self.personas.stand_ins, np.int32(-1))

    def _source_rows(self, batch: Batch, concepts: list[Concepts]) -> tuple[list[list[int]], list[list[int]]]:
        """Each story's tokens, and the photo that each belongs to."""
        config, shape = self.recipe.writer, self._base.module.config
        rows, owners, shown = [], [], batch["tags"][..., : config.tags].tolist()
        for plan, tags, persona in zip(concepts, shown, self._voices(batch), strict=True):
            # BART knows what most traits mean, and so starts from more than their few utterances could teach it.
            voice = self._spell(self.personas.names[persona]) if persona >= 0 else []
            row = [shape.bos_token_id, *[shape.pad_token_id] * WINDOW, *voice]
            owner = [-1, *range(WINDOW), *[_VOICE] * len(voice)]
            for photo, words in enumerate(plan if config.concepts or config.tags else ()):
                seeds = self.lexicon.decode(tags[photo])
                parts = (words if config.concepts else []) + ([";", *seeds] if seeds else [])
                tokens = [self._spell.separator, *(self._spell(" ".join(parts)) if parts else ())]
                row, owner = row + tokens, owner + [photo] * len(tokens)
            rows.append([*row, shape.eos_token_id])
            owners.append(owner)
        return rows, owners

    def _target_rows(self, batch: Batch) -> list[list[int]]:
        return [
            [token for text in passages[:count] for token in (*self._spell(text), self._spell.separator)]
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
        shape, (rows, owners) = self._base.module.config, self._source_rows(batch, concepts)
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

    def _boosted(self, batch: Batch, concepts: list[Concepts]) -> list[Concepts]:
        """The plan, and the first tags. A tag that stories do not use, such as "indoor", would read as a caption."""
        lexicon, tags = self.lexicon, batch["tags"][..., : self.recipe.decoding.boosted_tags]
        tags = np.where(lexicon.story_counts[tags] >= self.recipe.data.min_count, tags, -1)
        return [
            [list(dict.fromkeys(words + lexicon.decode(seeds))) for words, seeds in zip(plan, own, strict=False)]
            for plan, own in zip(concepts, tags, strict=True)
        ]

    def _voice_ban(self, voice: int, included: list[list[str]]) -> set[str]:
        """Returns the voice's own name, which guidance would raise most of all: "we had a patriotic dinner".

        A name of several tokens stays free, or "deadpan" would be cut to "dead". So does one that the user includes.
        """
        names = {self.personas.names[voice]} if voice >= 0 else set()
        return {name for name in names if len(self._outputs.encode(name)) == 1}.difference(*included)

    def options(self, batch: Batch, concepts: list[Concepts]) -> Batch:
        config = self.recipe.decoding
        voices = self._voices(batch)
        included = batch.get("included", [[]] * len(concepts))
        excluded = batch.get("excluded", [[]] * len(concepts))
        options: Batch = {"steering": []}
        if (voices >= 0).any():
            options["strength"] = batch.get("strength", np.full(len(concepts), config.strength, np.float32))
            excluded = [
                [*phrases, *self._voice_ban(voice, wanted)]
                for phrases, voice, wanted in zip(excluded, voices, included, strict=True)
            ]
        encode = self._outputs.encode
        if config.plan_boost:
            options["steering"].append(
                _steering.plan_bias(encode, self.lexicon, self._boosted(batch, concepts), config)
            )
        if any(excluded):
            options["steering"].append(_steering.banned_phrases(encode, excluded))
        if any(map(any, included)):
            options["steering"].append(_steering.required_phrases(encode, included))
        return options

    def target(self, batch: Batch) -> Batch:
        target = padded(self._target_rows(batch), self._length(batch["target_length"], _TARGET_LENGTHS))
        ends = target == self._spell.separator
        # A token of a validation story that cannot be written is left out of the loss.
        return {"target": self._outputs.places[target], "target_photo": (ends.cumsum(axis=1) - ends).astype(np.int32)}

    def loss(self, params: PyTree, constants: PyTree, inputs: Batch, rngs: dict[str, Array]) -> Losses:
        weights = constants | params
        variables = {"lora": {"bart": weights.pop("lora", {})}, "params": weights}
        logits = self.module.apply(variables, inputs, jnp.asarray(self._outputs.kept), rngs=rngs)
        return token_losses(logits, inputs["target"])

    def decoding_weights(self, params: PyTree) -> PyTree:
        bart = lora.merge(self._base.params(), params["lora"]) if "lora" in params else params["bart"]
        return {
            "adapter": params["adapter"],
            "bart": self.compact(bart),
            "head": decoding_head(bart, self._outputs.kept, self.dtype),
        }

    def ready_weights(self, params: PyTree) -> PyTree:
        make = functools.partial(self.decoding_weights, params)
        inputs = params, self._outputs.kept, self.dtype
        return weight_cache.cached(self._base.folder, inputs, make) if "lora" in params else make()

    def vocabulary(self, placeholders: bool) -> Vocabulary:
        return self._outputs.vocabulary(placeholders)

    def generate(self, weights: PyTree, source: Batch, keys: Array, vocabulary: Vocabulary, search: Search) -> Array:
        """In a voice, each story is also followed without it, and the logits move away from those by `strength`."""
        shape, length, config = self._base.module.config, self.recipe.writer.max_tokens, self.recipe.decoding
        apply = functools.partial(self.module.apply, {"params": weights})
        strength = source.pop("strength", None)
        steering = source.pop("steering", [])
        photos, reserve = jnp.sum(source["photo_mask"], axis=1), length // (2 * WINDOW)
        if strength is not None:
            unvoiced = {
                "persona": jnp.full_like(source["persona"], -1),
                "source_mask": source["source_mask"] & (source["source_photo"] != _VOICE),
            }
            source = jax.tree.map(lambda *both: jnp.concatenate(both), source, source | unvoiced)
        context = apply(source, jnp.asarray(self._outputs.kept), method="encode")
        sets = len(source["persona"]) // len(photos)

        def step(cache: PyTree, last: Array, position: Array, closed: Array) -> tuple[Array, PyTree]:
            tokens, photo = (jnp.tile(own, sets)[:, None] for own in (last, closed))
            x, cache = apply(context, tokens, photo, cache, position, method="decode")
            logits = head_logits(weights["head"], x[:, 0])
            return (logits if strength is None else guided(logits, strength.repeat(search.width))), cache

        rules = self.rules(vocabulary, photos, max(reserve, 1), [FirstSentenceLength(config.min_words), *steering])
        cache = Cache.empty(shape, self.dtype, sets * len(photos) * search.width, search.group)
        return decode(step, cache, vocabulary.end, length, rules, search, keys, Cache.grown)

    def passages(self, tokens: np.ndarray) -> list[str]:
        return self._outputs.passages(tokens)


COMPONENT = BartStoryWriter
