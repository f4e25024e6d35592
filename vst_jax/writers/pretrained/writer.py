"""A writer on a pretrained model, which writes the passages with a line break after each, and then any title."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, cast, override

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from vst_jax.backbones import pretrained, weight_cache
from vst_jax.components import BatchInfo, Lengths, Losses, Rngs, Stage, token_losses
from vst_jax.config import WINDOW
from vst_jax.decoding.guidance import guided
from vst_jax.decoding.loop import Search
from vst_jax.decoding.processors import FirstSentenceLength
from vst_jax.decoding.rules import LogitProcessor, Vocabulary
from vst_jax.errors import UserError
from vst_jax.nn import lora
from vst_jax.nn.cache import Cache
from vst_jax.nn.head import decoding_head, head_logits
from vst_jax.parallel.padding import bucket, padded
from vst_jax.personas.table import NO_PERSONAS, Personas
from vst_jax.text import names, prose
from vst_jax.types.drafts import Passages, Request
from vst_jax.types.examples import Example
from vst_jax.types.options import NO_PERSONA, Options
from vst_jax.types.trees import Params, Weights
from vst_jax.types.windows import OPENING_ROLES
from vst_jax.writers import steering
from vst_jax.writers.base import Prefilled, TokenBudget, Writer
from vst_jax.writers.pretrained.config import PretrainedWriterConfig
from vst_jax.writers.pretrained.network import Adapter, Network, TextInputs, TextTarget
from vst_jax.writers.pretrained.prompt import PHOTO_SLOTS, PromptBuilder, SpecialTokens, TextPrompt
from vst_jax.writers.pretrained.tokens import OutputTokens, TextEncoder

# Inputs are padded to one of these lengths, so that few programs are compiled.
_PROMPT_LENGTHS = (16, 64, 80, 96, 112, 128, 144, 160, 256, 512, 1024)
_TARGET_LENGTHS = (48, 64, 80, 96, 128, 192, 256, 512, 1024)
_MIXTURE_SLACK = 3  # This many tokens are kept for the gold concepts that may join a selector's plan.
# A writer that reads notes can always spell these: the stand-ins, ages and years.
_NOTE_WORDS = (*names.STAND_INS, *map(str, (*range(101), *range(1950, 2050))), "1st", "2nd", "3rd", "4th")


class Context[Encoding](NamedTuple):
    """What stays the same while a batch's stories are written."""

    encoding: Encoding
    guidance: Float[Array, " rows"] | None  # Each sample's scale of guidance, if any story has a voice.


class PretrainedWriter[Config: PretrainedWriterConfig, Encoding](
    Writer[Config, TextPrompt, TextTarget, Params, Context[Encoding], Cache]
):
    """Writes a whole window's story from the projected photos, the plan and the tags. A subclass brings the model."""

    is_steerable = True
    base_name: ClassVar[str]  # The name of the base model among the module's parameters.
    writes_bare_spaces: ClassVar[bool] = False  # Whether the space before a number is a token of its own.

    # What a subclass brings.

    def open_base(self) -> pretrained.Pretrained:
        """Opens the base model's checkpoint."""
        raise NotImplementedError

    @functools.cached_property
    def module(self) -> nn.Module:
        """The writer's Flax module, which is a `Network` of the base model and an `adapter`."""
        raise NotImplementedError

    def special_tokens(self) -> SpecialTokens:
        """Returns the base model's tokens that frame a prompt."""
        raise NotImplementedError

    def output_layer(self, base: Params) -> tuple[Float[Array, "vocabulary width"], Float[Array, " vocabulary"]]:
        """Returns each token's output vector and bias, from the base model's weights."""
        raise NotImplementedError

    @functools.cached_property
    def base(self) -> pretrained.Pretrained:
        """The base model, whose weights are read only when asked for."""
        base = self.open_base()
        limit = base.module.config.max_position_embeddings
        if self.config.max_tokens > limit:
            raise UserError(f"--config.writer.max_tokens must be at most {limit} for {self.config.base_model()}")
        return base

    def adapter(self, width: int) -> Adapter:
        """Returns the module of the parameters that are new beside a base model of this width."""
        return Adapter(width, self.dtype, self.config.photo_marks, len(self.personas.names))

    @functools.cached_property
    def personas(self) -> Personas:  # type: ignore[override]
        """The model's voices, if it has any."""
        return Personas.from_part(self.environment.parts["personas"]) if self.config.voices else NO_PERSONAS

    # The prompt.

    @functools.cached_property
    def _encode(self) -> TextEncoder:
        return TextEncoder(self.base.tokenizer())

    @functools.cached_property
    def _outputs(self) -> OutputTokens:
        return OutputTokens(self._encode, self.words, self.base.module.config.vocab_size)

    @functools.cached_property
    def _prompts(self) -> PromptBuilder:
        return PromptBuilder(self.config, self.special_tokens(), self._encode, self.lexicon, self.personas)

    def _padded_length(self, needed: int, lengths: tuple[int, ...]) -> int:
        return min(bucket(needed, lengths), self.base.module.config.max_position_embeddings)

    @override
    def prompt_length(self, request: Request) -> int:
        return self._prompts.length(request)

    @override
    def prompt(self, requests: Sequence[Request], length: int) -> TextPrompt:
        return self._prompts.build(requests, self._padded_length(length, _PROMPT_LENGTHS))

    @override
    def decoding_prompt(self, requests: Sequence[Request]) -> TextPrompt:
        prompt = super().decoding_prompt(requests)
        if (prompt.persona == NO_PERSONA).all():
            return prompt
        return prompt.replace(strength=np.array([request.options.strength for request in requests], np.float32))

    @override
    def detokenise(self, tokens: Int[np.ndarray, " length"]) -> Passages:
        return self._outputs.decode(tokens)

    @override
    def can_spell(self, text: str) -> bool:
        return self._outputs.can_spell(text)

    # The model.

    def _network(self, params: Params, updates: Params | None = None, rngs: Rngs | None = None) -> Network[Encoding]:
        variables = {"params": params, "lora": {self.base_name: updates or {}}}
        return cast(Network[Encoding], self.module.bind(variables, rngs=rngs))

    def compact(self, base: Params) -> Params:
        """Returns the base model's weights with their matrices in the type that they are multiplied in."""
        return pretrained.cast_matrices(base, self.dtype, "tokens")

    @override
    def decoding_weights(self, params: Params) -> Weights[Params]:
        """Returns the weights as decoding reads them fastest, with any LoRA merged and an output layer of their own."""
        if self.config.lora_rank:
            base = lora.merge(self.base.params(), lora.scaled(params["lora"], self.config.lora_scale))
        else:
            base = params[self.base_name]
        vectors, biases = self.output_layer(base)
        kept = self._outputs.base_ids
        head = decoding_head(vectors[kept], biases[kept], self.dtype)
        return Weights({"adapter": params["adapter"], self.base_name: self.compact(base), "head": head}, constants={})

    @override
    def cached_decoding_weights(self, params: Params) -> Weights[Params]:
        if not self.config.lora_rank:
            return self.decoding_weights(params)
        made_from = (params, self.config.lora_scale, self._outputs.base_ids, self.dtype)
        merged = weight_cache.cached(self.base.folder, made_from, lambda: self.decoding_weights(params).params)
        return Weights(merged, constants={})

    @override
    def prefill(
        self, weights: Weights[Params], prompt: TextPrompt, search: Search
    ) -> Prefilled[Context[Encoding], Cache]:
        """Reads the prompt. For guidance, each story is also followed without its voice, in a second set of rows."""
        passage_counts = jnp.sum(prompt.token_mask[:, PHOTO_SLOTS], axis=1)
        if self.config.titles:  # The title is one more passage.
            passage_counts += jnp.isin(prompt.roles[:, 0], jnp.array(OPENING_ROLES))
        guidance = None
        if prompt.strength is not None:
            guidance = self.config.guidance_scale * jnp.repeat(prompt.strength, search.width)
            prompt = prompt.with_unvoiced_copy()
        encoding, cache = self._network(weights.params).prefill(prompt, search)
        return Prefilled(Context(encoding, guidance), cache, passage_counts)

    @override
    def step(
        self,
        weights: Weights[Params],
        context: Context[Encoding],
        cache: Cache,
        tokens: Array,
        position: Array,
        passage: Array,
    ) -> tuple[Array, Cache]:
        copies = 1 if context.guidance is None else 2
        previous = jnp.asarray(self._outputs.base_ids)[jnp.tile(tokens, copies)]
        photo = jnp.tile(passage, copies)
        x, cache = self._network(weights.params).step(context.encoding, previous, photo, cache, position)
        logits = head_logits(weights.params["head"], x)
        if context.guidance is not None:
            logits = guided(logits, context.guidance, self.config.guidance_margin)
        return logits, cache

    @property
    @override
    def grow_cache(self) -> Callable[[Cache, int], Cache]:
        return Cache.grown

    @property
    @override
    def token_budget(self) -> TokenBudget:
        reserve = int(self.config.reserved * self.config.max_tokens / WINDOW)
        return TokenBudget(self.config.max_tokens, max(reserve, 1))

    # The logit processors.

    @override
    def vocabulary(self, placeholders: bool) -> Vocabulary:
        return self._outputs.vocabulary(placeholders, self.writes_bare_spaces)

    @override
    def logit_processors(self, requests: Sequence[Request]) -> list[LogitProcessor]:
        recipe = self.environment.recipe
        encode = self._outputs.encode
        processors = [*super().logit_processors(requests), FirstSentenceLength(recipe.decoding.min_words)]
        if recipe.decoding.plan_boost:
            processors.append(steering.plan_bias(encode, requests, self.lexicon, recipe))
        excluded = [[*request.options.excluded, *self._avoided(request.options)] for request in requests]
        for phrases, request in zip(excluded, requests, strict=True):
            phrases += steering.rejected_phrases(request.options)
        if any(excluded):
            processors.append(steering.banned_phrases(encode, excluded))
        included = [request.options.included for request in requests]
        if any(any(photos) for photos in included):
            processors.append(steering.required_phrases(encode, included, self.config.include))
        kept = [request.options.kept for request in requests]
        if any(any(passages) for passages in kept):
            end = self._outputs.end
            processors.append(steering.kept_passages(encode, kept, end, self.config.max_tokens, self.config.include))
        return processors

    def _avoided(self, options: Options) -> Sequence[str]:
        """Returns what to ban beside the user's words, which in a voice is the voice's own name.

        Guidance would raise that name most of all: "we had a patriotic dinner". A name of several tokens stays free, or
        "deadpan" would be cut to "dead". So does one that the user includes.
        """
        voice = self._prompts.voice(options)
        if voice == NO_PERSONA:
            return []
        name = self.personas.names[voice]
        is_included = any(prose.mentions(phrase, [name]) for phrases in options.included for phrase in phrases)
        return [name] if len(self._outputs.encode(name)) == 1 and not is_included else []

    # Training.

    @override
    def stages(self) -> list[Stage]:
        return [Stage("projection", self.config.projection_schedule, ("adapter",)), *super().stages()]

    @override
    def learn_words(self, training: Sequence[Example]) -> list[str]:
        if not self.config.prune_tokens:
            return []
        return self._encode.needed([*self.lexicon.words, *(_NOTE_WORDS if self.config.notes else ())], training)

    @override
    def adopt_words(self, words: list[str], training: Sequence[Example]) -> list[str]:
        """Adds the new stories' tokens to a pruned vocabulary, which no parameter depends on."""
        return self._encode.needed(self.lexicon.words, training, words) if words else []

    @functools.cached_property
    def constants(self) -> Params:
        """The base model's own weights, if a LoRA is trained in their place."""
        return {self.base_name: self.compact(self.base.params())} if self.config.lora_rank else {}

    @override
    def augment(self, example: Example, rng: np.random.Generator) -> Example:
        example = super().augment(example, rng)
        if not self.config.retag:
            return example
        tags = self.lexicon.tag(example.window.features, self.environment.recipe.data)
        return dataclasses.replace(example, window=dataclasses.replace(example.window, tags=tags))

    @override
    def training_persona(self, example: Example) -> int:
        return self.personas.names.index(example.voice) if example.voice and self.config.voices else example.persona

    def _target_tokens(self, example: Example) -> list[int]:
        title = [prose.end_sentence(example.title)] if example.title and self.config.titles else []
        texts = [*example.passages, *title]
        return [token for text in texts for token in (*self._encode(text), self._encode.separator)]

    @override
    def target_length(self, example: Example) -> int:
        return len(self._target_tokens(example))

    @property
    @override
    def max_target_length(self) -> int:
        return self._padded_length(_TARGET_LENGTHS[-1], _TARGET_LENGTHS)

    @override
    def lengths(self, examples: Sequence[Example]) -> list[Lengths]:
        """Returns the lengths without noise. In the rare story whose noise does not fit, the last tags are cut."""
        slack = _MIXTURE_SLACK if self.config.planned or self.config.voices else 0
        lengths = []
        for needed, example in zip(super().lengths(examples), examples, strict=True):
            prompt = needed.prompt + slack
            # Captions make prompts long and unlike, so those that are padded alike share their batches.
            group = bucket(prompt, _PROMPT_LENGTHS) if any(example.window.captions) else 0
            lengths.append(Lengths(needed.target, prompt, group))
        return lengths

    @override
    def target(self, examples: Sequence[Example], batch: BatchInfo) -> TextTarget:
        length = self._padded_length(batch.lengths.target, _TARGET_LENGTHS)
        tokens = padded([self._target_tokens(example) for example in examples], length)
        is_end = tokens == self._encode.separator
        # A token of a validation story that cannot be written becomes -1, and so is left out of the loss.
        return TextTarget(self._outputs.from_base(tokens), (is_end.cumsum(axis=1) - is_end).astype(np.int32))

    @override
    def init(self, key: Array, inputs: TextInputs) -> Params:
        adapter_key, lora_key = jax.random.split(key)
        params = {"adapter": self.module.adapter.init(adapter_key, inputs.prompt)["params"]}
        if self.config.lora_rank:
            return params | {"lora": lora.init(self.constants[self.base_name], self.config.lora_rank, lora_key)}
        return params | {self.base_name: self.base.params()}

    @override
    def loss(self, params: Params, constants: Params, inputs: TextInputs, rngs: Rngs) -> Losses:
        weights = constants | params
        updates = lora.scaled(weights.pop("lora", {}), self.config.lora_scale)
        network = self._network(weights, updates, rngs)
        return token_losses(network(inputs, jnp.asarray(self._outputs.base_ids)), inputs.target.tokens)
