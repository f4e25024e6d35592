"""A trained model at work: `select` makes a window's plan, and `write` makes its drafts."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import jax

from vst_jax.backbones import weights
from vst_jax.components import Environment
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.concepts.plan import clique_plan
from vst_jax.config import Recipe, kinds
from vst_jax.config.components import TrainedConfig
from vst_jax.config.settings import with_overrides
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.formats.parts import Part
from vst_jax.parallel.devices import Devices, cache_compilations, for_backend, one_device
from vst_jax.parallel.threads import prefetch_map
from vst_jax.selectors.base import make_selector
from vst_jax.selectors.mcsm import McsmConfig
from vst_jax.storage.files import PathLike
from vst_jax.text import safety
from vst_jax.types.drafts import Draft, Drafts, Request
from vst_jax.types.options import Options
from vst_jax.types.plans import Plan
from vst_jax.types.trees import Weights
from vst_jax.types.windows import Window
from vst_jax.writers.base import make_writer
from vst_jax.writers.lead_in import LeadIn, without_lead_in
from vst_jax.writers.naming import Naming, write_with_names

# Each device is given this many windows at a time.
_CPU_BATCH = 32
_ACCELERATOR_BATCH = 256


class Task(NamedTuple):
    """A window to tell, and the user's options for it."""

    window: Window
    options: Options
    lead_in: LeadIn | None = None


class Pipeline:
    """A model folder's selector and writer, with their weights on the devices."""

    def __init__(self, folder: ModelFolder, devices: Devices | None = None) -> None:
        cache_compilations()
        self.folder = folder
        self.recipe = folder.recipe
        self.devices = devices or one_device()
        self.lexicon = Lexicon.from_part(folder.parts["lexicon"])
        environment = Environment(folder.recipe, self.lexicon, "float32", self.devices, folder.parts)
        self.selector = make_selector(environment, folder.parts["selector"].words)
        writer_environment = dataclasses.replace(environment, dtype=_decoding_dtype(folder.recipe))
        self.writer = make_writer(writer_environment, folder.parts["writer"].words)
        self._selector_weights = self.selector.planning_weights(folder.parts["selector"].arrays)

    @classmethod
    def load(
        cls,
        folder: PathLike,
        devices: Devices | None = None,
        *,
        selector: str | None = None,
        writer: str | None = None,
        **decoding: object,
    ) -> Self:
        """Opens a model folder.

        Args:
            folder: The model folder.
            devices: Those to run on. The default is this host's first.
            selector: The kind of the model's selector, as `package.module:Class`, which permits importing its code.
                A selector that has no parameters may also be named to take the place of the model's own.
            writer: The kind of the model's writer, which permits importing its code.
            **decoding: Settings of `DecodingConfig` to use in place of the model's own.
        """
        kinds.import_named(selector, writer)
        model = ModelFolder.load(folder)
        recipe = model.recipe.with_kinds(selector, writer)
        if recipe.writer.kind != model.recipe.writer.kind:
            raise UserError(f"{folder}: its writer is {model.recipe.writer.kind}, and not {writer}")
        if recipe.selector.kind != model.recipe.selector.kind:
            if isinstance(recipe.selector, TrainedConfig):
                raise UserError(
                    f"{folder}: its selector is {model.recipe.selector.kind}, and {selector} needs training"
                )
            model.parts["selector"] = Part()
        recipe.decoding = with_overrides(recipe.decoding, decoding, "--decoding")
        return cls(dataclasses.replace(model, recipe=recipe), devices)

    def run(self, tasks: Iterable[Task], min_drafts: int = 1, placeholders: bool = False) -> Iterator[Drafts]:
        """Yields the drafts of each task, in order.

        The host searches one batch's cliques while the devices write another's stories.

        Args:
            tasks: The windows to tell.
            min_drafts: The number of different drafts that are wanted for each.
            placeholders: Allow VIST's "[male]" and "location".
        """
        batch_size = for_backend(_CPU_BATCH, _ACCELERATOR_BATCH) * self.devices.count
        batches = itertools.batched(tasks, batch_size)
        for batch, plans in prefetch_map(lambda batch: (batch, self.select(batch)), batches):
            yield from self.write(batch, plans, min_drafts, placeholders)

    def select(self, tasks: Sequence[Task]) -> list[Plan]:
        """Returns each task's plan: the selector's, changed as its options ask."""
        windows = [task.window for task in tasks]
        plans = self.selector.select(self._selector_weights, windows, [task.options.seed for task in tasks])
        return [self._with_options(plan, task.options) for plan, task in zip(plans, tasks, strict=True)]

    def write(
        self, tasks: Sequence[Task], plans: Sequence[Plan], min_drafts: int = 1, placeholders: bool = False
    ) -> list[Drafts]:
        """Returns the drafts that are written from each task's plan, and tries for `min_drafts` different ones."""
        # A window whose passages are all kept has its one draft already.
        all_drafts = [[Draft(list(task.options.kept))] for task in tasks]
        requests = {}
        for index, ((window, options, lead_in), plan) in enumerate(zip(tasks, plans, strict=True)):
            if not (options.kept and all(options.kept)):
                request = Request(window, plan.concepts, options)
                requests[index] = lead_in.before(request) if lead_in else request
        for index, drafts in zip(requests, self._drafts([*requests.values()], min_drafts, placeholders), strict=True):
            all_drafts[index] = list(map(without_lead_in, drafts)) if tasks[index].lead_in else drafts
        if not all(all_drafts):
            raise UserError(
                "every try at this story lacked an included word, or had one that is excluded or that no story "
                "may use; try fewer words, or another seed"
            )
        return [Drafts(task.window, plan, drafts) for task, plan, drafts in zip(tasks, plans, all_drafts, strict=True)]

    def _drafts(self, requests: list[Request], min_drafts: int, placeholders: bool) -> list[list[Draft]]:
        """Runs the writer. One that takes notes writes stand-ins for names, which are then put back."""
        if not requests:
            return []
        write = functools.partial(
            self.writer.write, self._writer_weights, min_drafts=min_drafts, placeholders=placeholders
        )
        if not self.recipe.writer.takes_notes():
            return write(requests)
        namings = [self.naming(request.options) for request in requests]
        return write_with_names(write, requests, namings, min_drafts, self.recipe.decoding.name_retries)

    def naming(self, options: Options) -> Naming:
        """Finds the names in a window's options, and refuses too many. The writer must be one that takes notes."""
        return Naming(options, self.lexicon, self.writer.can_spell)

    @functools.cached_property
    def _writer_weights(self) -> Weights[object]:
        weights.check(self.recipe.writer.base_model(), self.folder.fingerprints, "writer")
        return self.devices.replicate(self.writer.cached_decoding_weights(self.folder.parts["writer"].arrays))

    def _with_options(self, plan: Plan, options: Options) -> Plan:
        """Applies the user's own τ or plan, and puts the words to include first."""
        if options.tau is not None:
            config = self.recipe.selector
            if not (plan.maps and isinstance(config, McsmConfig)):
                raise UserError("tau needs a model whose selector is MCSM")
            plan = clique_plan(plan.maps.candidates, plan.maps.m_c, plan.maps.m_i, config.cliques, options.tau)
        concepts = []
        for included, words in itertools.zip_longest(options.included, options.concepts or plan.concepts, fillvalue=()):
            # Some selectors pick words that are no candidates, and so have not been checked yet.
            allowed = [word for word in words if word not in safety.WORDS and word not in options.excluded]
            concepts.append(list(dict.fromkeys([*included, *allowed])))
        return Plan(concepts, plan.maps)


def _decoding_dtype(recipe: Recipe) -> str:
    if recipe.decoding.dtype != "auto":
        return recipe.decoding.dtype
    return "float32" if jax.default_backend() == "cpu" else "bfloat16"
