"""The base class of a writer, which joins its prompt, its model and its logit processors to the decoding loop."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, cast, override

import jax
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Float, Int, UInt32

from vst_jax.components import BatchInfo, Component, Environment, Lengths, Stage
from vst_jax.components.augmentation import shortened, with_feature_noise
from vst_jax.config import WriterConfig, kinds
from vst_jax.decoding.beam import Beam
from vst_jax.decoding.loop import Reorderable, Search, decode
from vst_jax.decoding.processors import BannedTokens, NoRepeatNgram, PassageEnd, RepeatPenalty, TokenNoise
from vst_jax.decoding.rules import LogitProcessor, Rules, Vocabulary
from vst_jax.decoding.sampling import Counted, Greedy, Nucleus
from vst_jax.errors import UserError
from vst_jax.parallel.devices import for_backend
from vst_jax.personas.table import NO_PERSONAS, Personas
from vst_jax.text import prose
from vst_jax.types.drafts import Draft, Passages, Request
from vst_jax.types.examples import Example
from vst_jax.types.options import NO_PERSONA, Concepts, Options
from vst_jax.types.trees import AnyArray, Params, Weights
from vst_jax.writers.filtering import count_distinct, passes_filter, reseeded, with_rewrites
from vst_jax.writers.training_plans import TrainingPlans

# Each pair is a number of stories for one device, and the most rows that their samples may make.
_CPU_BATCH_SIZES = ((1, 1), (8, 64), (32, 256))
_ACCELERATOR_BATCH_SIZES = ((1, 1), (32, 512), (256, 3072))


class WriterInputs[Prompt, Target](struct.PyTreeNode):
    """What a writer learns from: a batch's prompt, and the tokens that people wrote for it."""

    prompt: Prompt
    target: Target


class DecodingInputs[Prompt](struct.PyTreeNode):
    """What the device writes a batch's stories from. Every array has one row for each story."""

    prompt: Prompt
    processors: Sequence[LogitProcessor]
    seeds: UInt32[AnyArray, " batch"]


class Prefilled[Context, Cache](NamedTuple):
    """A model that has read its prompt, and is ready for its first step."""

    context: Context  # What stays the same while the stories are written.
    cache: Cache  # What each step changes, with one row for each sample.
    passage_counts: Int[Array, " batch"]  # The number of passages that each story must have.


class TokenBudget(NamedTuple):
    """The number of tokens that a sample may have, and of those that are kept back for each passage to come."""

    length: int
    reserve: int


class Writer[Config: WriterConfig, Prompt, Target, Constants, Context, Cache: Reorderable](
    Component[Config, Example, WriterInputs[Prompt, Target], Constants]
):
    """Writes a passage for each photo of a window, from its plan.

    A subclass brings three things, and gets greedy, nucleus and beam search from the one decoding loop:

    1. A prompt: `prompt` turns requests into arrays, and `detokenise` turns the written tokens back into text.
    2. A model: `prefill` reads the prompt once, and `step` gives the logits of the next token.
    3. Logit processors: `logit_processors` lists the rules that change those logits.

    To be trained, it also defines `target`, `init` and `loss`.
    """

    role: ClassVar = "writer"
    config_class: ClassVar[type[WriterConfig]] = WriterConfig
    is_steerable: ClassVar[bool] = False  # Whether its processors put in and keep out the words that a user names.

    def __init__(self, config: Config, environment: Environment, words: Sequence[str] = ()) -> None:
        super().__init__(config, environment, words)
        self._training_plans = TrainingPlans(environment.lexicon, config)
        self._compiled: dict[bool, Callable[..., Array]] = {}

    # The prompt.

    def prompt_length(self, request: Request) -> int:
        """Returns the length of a request's prompt, such as its number of tokens, or 0 if prompts have one size."""
        return 0

    def prompt(self, requests: Sequence[Request], length: int) -> Prompt:
        """Returns the arrays that the model reads, with one row for each request and room for `length`."""
        raise NotImplementedError

    def decoding_prompt(self, requests: Sequence[Request]) -> Prompt:
        """Returns the prompt that new stories are written from."""
        return self.prompt(requests, max(map(self.prompt_length, requests)))

    def detokenise(self, tokens: Int[np.ndarray, "*tokens"]) -> Passages:
        """Returns the text of each passage of one sample, whose tokens are padded with -1."""
        raise NotImplementedError

    def draft(self, tokens: Int[np.ndarray, "*tokens"], request: Request) -> Draft:
        """Returns one sample as tidy text. What a writer of titles writes after the last passage is the title."""
        texts = self.detokenise(tokens)
        photos = len(request.window)
        title = "".join(texts[photos:]).partition(".")[0] if self.config.writes_titles() else ""
        return Draft([prose.finish(passage) for passage in texts[:photos]], prose.capitalise(title.strip()))

    def can_spell(self, text: str) -> bool:
        """Says whether it has the tokens for a text. Only a writer that takes notes is asked."""
        raise NotImplementedError

    # The model.

    def decoding_weights(self, params: Params) -> Weights[Constants]:
        """Returns what `prefill` and `step` take as their weights."""
        return Weights(params, self.constants)

    def cached_decoding_weights(self, params: Params) -> Weights[Constants]:
        """Returns the decoding weights of a finished model, which a writer may keep on disk for the next process."""
        return self.decoding_weights(params)

    def prefill(self, weights: Weights[Constants], prompt: Prompt, search: Search) -> Prefilled[Context, Cache]:
        """Reads the prompt, and makes a cache with `search.width` consecutive rows for each story."""
        raise NotImplementedError

    def step(
        self,
        weights: Weights[Constants],
        context: Context,
        cache: Cache,
        tokens: Int[Array, " rows"],
        position: Int[Array, ""],
        passage: Int[Array, " rows"],
    ) -> tuple[Float[Array, "rows vocabulary"], Cache]:
        """Returns the logits of each sample's next token, and the cache after this step.

        Args:
            weights: What `decoding_weights` gave.
            context: What `prefill` gave.
            cache: What `prefill` or the previous step gave.
            tokens: Each sample's last token. At the first step, it is the token that ends a passage.
            position: The number of steps before this one.
            passage: The number of the passage that each sample is in, from 0.
        """
        raise NotImplementedError

    @property
    def grow_cache(self) -> Callable[[Cache, int], Cache] | None:
        """The function that gives a cache room for a number of tokens, or None if the cache has one size."""
        return None

    @property
    def token_budget(self) -> TokenBudget:
        """The limits on a sample's length."""
        raise NotImplementedError

    # The logit processors.

    def vocabulary(self, placeholders: bool) -> Vocabulary:
        """Describes each token for the processors. Unless `placeholders` is true, it bans those such as "[male]"."""
        raise NotImplementedError

    def logit_processors(self, requests: Sequence[Request]) -> list[LogitProcessor]:
        """Returns the rules of decoding, in order. Any array in one has a row for each request."""
        config = self.environment.recipe.decoding
        processors: list[LogitProcessor] = [BannedTokens(), PassageEnd(config.min_passage_words)]
        if config.repeat_penalty:
            processors.append(RepeatPenalty(config.repeat_penalty))
        if config.no_repeat_ngram:
            processors.append(NoRepeatNgram(config.no_repeat_ngram))
        if config.method == "beam" and config.beam_noise:
            processors.append(TokenNoise(_seeds(requests), config.beam_noise))
        return processors

    # Writing.

    def write(
        self, weights: Weights[Constants], requests: Sequence[Request], min_drafts: int = 1, placeholders: bool = False
    ) -> list[list[Draft]]:
        """Returns each request's drafts, which have all passed the filter.

        Args:
            weights: The decoding weights, on the devices.
            requests: The windows, with their plans and options.
            min_drafts: A request with fewer different drafts is written again, for a few rounds at most.
            placeholders: Allow VIST's "[male]" and "location".
        """
        is_steered = any(any(request.options.included) or request.options.excluded for request in requests)
        if is_steered and not self.is_steerable:
            raise UserError("include and exclude need a model whose writer is BART or a Llama")
        config = self.environment.recipe.decoding
        drafts = self._first_drafts(weights, requests, min_drafts, placeholders)
        for attempt, temperature in enumerate(config.rewrite_temperatures):
            # Greedy and beam search would only say the same again, so a rewrite is always sampled.
            sampler = Nucleus(max(min_drafts, config.rewrite_samples), temperature, config.rewrite_top_p)
            write = functools.partial(self._write_once, weights, search=sampler, placeholders=placeholders)
            is_lacking = [count_distinct(texts) < min_drafts for texts in drafts]
            drafts = with_rewrites(drafts, requests, is_lacking, write, attempt)
        return drafts

    def _first_drafts(
        self, weights: Weights[Constants], requests: Sequence[Request], min_drafts: int, placeholders: bool
    ) -> list[list[Draft]]:
        """Runs the search that the settings name."""
        config = self.environment.recipe.decoding
        if config.method != "beam" or not config.beam_noise:
            return self._write_once(weights, requests, self._search(min_drafts), placeholders)
        # The beams of one search differ in their last words alone, so each story gets a search with its own noise.
        copies = [
            reseeded(request, copy, "copy") if copy else request for request in requests for copy in range(min_drafts)
        ]
        searches = itertools.batched(self._write_once(weights, copies, self._search(1), placeholders), min_drafts)
        return [[draft for rank in itertools.zip_longest(*beams) for draft in rank if draft] for beams in searches]

    def _search(self, min_drafts: int) -> Search:
        """Returns the search that the settings name, with enough samples for `min_drafts` different stories."""
        config = self.environment.recipe.decoding
        if config.method == "beam":
            return Beam(max(config.beams, min_drafts), config.length_penalty)
        if config.method == "counted":
            return Counted(min_drafts, config.draws)
        if config.method == "greedy":
            return Greedy()  # Any further stories come from the rewrites, which are sampled.
        samples = min_drafts
        if config.candidates > 1:
            # To choose among them, there must be at least twice as many samples as stories.
            samples = config.candidates * math.ceil(2 * min_drafts / config.candidates)
        return Nucleus(samples, float(config.temperature), float(config.top_p))

    def _write_once(
        self, weights: Weights[Constants], requests: Sequence[Request], search: Search, placeholders: bool
    ) -> list[list[Draft]]:
        """Runs `generate` on the devices, and returns the text of each sample that passes the filter."""
        limits = for_backend(_CPU_BATCH_SIZES, _ACCELERATOR_BATCH_SIZES)
        sizes = sorted({max(1, min(stories, rows // search.width)) for stories, rows in limits})
        inputs = self.decoding_inputs(requests)
        tokens = self.environment.devices.map_rows(
            self.compiled_generate(placeholders), (weights, search), inputs, sizes
        )
        drafts = []
        for samples, request in zip(np.asarray(tokens), requests, strict=True):
            texts = [self.draft(sample, request) for sample in samples]
            drafts.append([text for text in texts if passes_filter(text, request.options)])
        return drafts

    def decoding_inputs(self, requests: Sequence[Request]) -> DecodingInputs[Prompt]:
        """Returns all the arrays that the device needs to write these stories."""
        return DecodingInputs(self.decoding_prompt(requests), self.logit_processors(requests), _seeds(requests))

    def compiled_generate(
        self, placeholders: bool
    ) -> Callable[[tuple[Weights[Constants], Search], DecodingInputs[Prompt]], Array]:
        """Returns `generate`, compiled for the devices. It takes the weights with the search, and the inputs."""
        if placeholders not in self._compiled:
            vocabulary = self.vocabulary(placeholders)

            def generate_from_seeds(shared: tuple[Weights[Constants], Search], inputs: DecodingInputs[Prompt]) -> Array:
                weights, search = shared
                keys = jax.vmap(jax.random.key)(inputs.seeds)
                return self.generate(weights, inputs, keys, vocabulary, search)

            self._compiled[placeholders] = self.environment.devices.compile_rows(generate_from_seeds)
        return self._compiled[placeholders]

    def generate(
        self,
        weights: Weights[Constants],
        inputs: DecodingInputs[Prompt],
        keys: Array,
        vocabulary: Vocabulary,
        search: Search,
    ) -> Int[Array, "batch samples *tokens"]:
        """Writes every sample on the device: one prefill, and then the decoding loop over `step`."""
        prefilled = self.prefill(weights, inputs.prompt, search)
        budget = self.token_budget
        rules = Rules(vocabulary, prefilled.passage_counts, inputs.processors, budget.reserve)
        step = functools.partial(self.step, weights, prefilled.context)
        return decode(step, prefilled.cache, vocabulary.end, budget.length, rules, search, keys, self.grow_cache)

    # Personas.

    @property
    def personas(self) -> Personas:
        """The personas that it has parameters for. `Options.persona` is a row of this table."""
        return NO_PERSONAS

    def default_persona(self, seed: int) -> int:
        """Returns the persona of a story for which the user names none."""
        return NO_PERSONA

    def training_persona(self, example: Example) -> int:
        """Returns the persona that an example is learned in."""
        return example.persona

    # Training.

    def target_length(self, example: Example) -> int:
        """Returns the number of tokens that an example's text needs."""
        raise NotImplementedError

    def target(self, examples: Sequence[Example], batch: BatchInfo) -> Target:
        """Returns the arrays that say what people wrote, with room for `batch.lengths.target`."""
        raise NotImplementedError

    @override
    def stages(self) -> list[Stage]:
        return [Stage("writer", self.config.schedule)]

    @override
    def augment(self, example: Example, rng: np.random.Generator) -> Example:
        example = with_feature_noise(example, self.config.feature_noise, rng)
        return shortened(example, self.config.shorten, rng)

    def _request(self, example: Example, concepts: Concepts, seed: int = 0) -> Request:
        options = Options(seed=seed, persona=self.training_persona(example), about=example.note)
        return Request(example.window, concepts, options)

    @override
    def lengths(self, examples: Sequence[Example]) -> list[Lengths]:
        lengths = []
        for example in examples:
            request = self._request(example, self._training_plans.longest_plan(example))
            lengths.append(Lengths(self.target_length(example), self.prompt_length(request)))
        return lengths

    @override
    def inputs(self, examples: Sequence[Example], batch: BatchInfo) -> WriterInputs[Prompt, Target]:
        requests = [
            self._request(example, self._training_plans.draw(example, rng))
            for example, rng in zip(examples, batch.rngs, strict=True)
        ]
        return WriterInputs(self.prompt(requests, batch.lengths.prompt), self.target(examples, batch))

    @override
    def preview(self, params: Params, examples: Sequence[Example]) -> list[str]:
        weights = self.environment.devices.replicate(self.decoding_weights(params))
        requests = [
            self._request(example, self._training_plans.gold_plan(example), seed)
            for seed, example in enumerate(examples)
        ]
        return [" ".join(drafts[0].passages) for drafts in self.write(weights, requests) if drafts]


def _seeds(requests: Sequence[Request]) -> UInt32[np.ndarray, " batch"]:
    return np.array([request.options.seed for request in requests], np.uint32)


AnyWriter = Writer[WriterConfig, object, object, object, object, Reorderable]


def make_writer(environment: Environment, words: Sequence[str] = ()) -> AnyWriter:
    """Returns the writer of the kind that the recipe names."""
    config = environment.recipe.writer
    writer_class = cast(type[AnyWriter], kinds.find("writer", config.kind))
    return writer_class(config, environment, words)
