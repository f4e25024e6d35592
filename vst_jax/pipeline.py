"""A trained model at work: from features and tags to a plan, and from the plan to passages."""

import dataclasses
import functools
import itertools
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, Self

import jax
import numpy as np

from vst_jax.backbones import weights
from vst_jax.components.component import find
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.concepts.plan import Plan, clique_plan
from vst_jax.config import DecodingConfig, Recipe
from vst_jax.config.settings import check_number, check_settings
from vst_jax.errors import UserError, check_keywords
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.parallel.devices import Batch, Devices, cache_compilations, for_backend, one_device
from vst_jax.parallel.threads import prefetch_map
from vst_jax.selectors import Selector
from vst_jax.storage.files import PathLike
from vst_jax.storytelling.choosing import Ranker, Sight
from vst_jax.text import safety
from vst_jax.types.trees import PyTree
from vst_jax.writers import Writer

_BATCH = [32], [256]  # Stories a device.


def component_classes(recipe: Recipe) -> tuple[type[Selector], type[Writer]]:
    return (
        find("vst_jax.selectors", recipe.selector.kind, "selector.kind"),
        find("vst_jax.writers", recipe.writer.kind, "writer.kind"),
    )


@dataclasses.dataclass(frozen=True)
class Draft:
    """All that was made for one story of up to five photos."""

    tags: list[list[str]]
    candidates: list[list[str]]
    plan: Plan
    samples: list[list[str]]  # Best first. Each has a passage for each photo.
    scores: list[float]


class Pipeline:
    def __init__(self, model: ModelFolder, devices: Devices | None = None) -> None:
        cache_compilations()
        self.model, recipe = model, model.recipe
        self.devices = devices = devices or one_device()
        self.batch_size = for_backend(*_BATCH)[0] * devices.count  # Stories that callers should pass at a time.
        self.lexicon = Lexicon.from_part(model.parts["lexicon"])
        selector, writer = component_classes(recipe)
        dtype = recipe.decoding.dtype
        if dtype == "auto":
            dtype = "float32" if jax.default_backend() == "cpu" else "bfloat16"
        self.selector = selector(recipe, self.lexicon, "float32", model.parts["selector"].words, devices)
        self.writer = writer(recipe, self.lexicon, dtype, model.parts["writer"].words, devices, model.parts)
        self._selector_weights = self.selector.planning_weights(model.parts["selector"].arrays)

    @classmethod
    def load(cls, folder: PathLike, devices: Devices | None = None, **decoding: Any) -> Self:
        """`decoding` overrides settings of the recipe's `DecodingConfig`."""
        check_keywords(decoding, [spec.name for spec in dataclasses.fields(DecodingConfig)])
        model = ModelFolder.load(folder)
        model.recipe.decoding = dataclasses.replace(model.recipe.decoding, **decoding)
        check_settings(model.recipe.decoding, "decoding")
        return cls(model, devices)

    @functools.cached_property
    def _writer_weights(self) -> PyTree:
        weights.check(self.model.recipe.writer.base, self.model.fingerprints, "writer")
        return self.devices.replicate(self.writer.ready_weights(self.model.parts["writer"].arrays))

    def with_candidates(self, batch: Batch) -> Batch:
        lexicon, config = self.lexicon, self.model.recipe.data
        graphs = [
            lexicon.candidates(tags, config, words)
            for tags, words in zip(batch["tags"], batch.get("excluded", itertools.repeat(())), strict=False)
        ]
        candidates, ties = map(np.stack, zip(*graphs, strict=True))
        return batch | {"candidates": candidates, "ties": ties}

    def plans(self, batch: Batch, seed: int) -> list[Plan]:
        return self.selector.plans(self._selector_weights, batch, _story_seeds(batch, seed))

    def run(
        self, batches: Iterable[Batch], seed: int, samples: int = 1, readable: bool = True
    ) -> Iterator[list[Draft]]:
        """The drafts of each batch, which holds `features`, `tags`, `photo_mask` and `roles`, and any options.

        The host searches one batch's cliques while the devices write another's stories.
        """

        def planned(batch: Batch) -> tuple[Batch, list[Plan]]:
            batch = self.with_candidates(batch)
            return batch, [self._steered(plan, batch, story) for story, plan in enumerate(self.plans(batch, seed))]

        for batch, plans in prefetch_map(planned, batches):
            concepts, seeds = [plan.concepts for plan in plans], _story_seeds(batch, seed)
            told = self.writer.write(self._writer_weights, batch, concepts, seeds, samples, readable)
            if any(len(own) < samples for own in told):
                raise UserError(
                    "every try at this story lacked an included word, or had one that is excluded or that no story "
                    "may use; try fewer words, or another seed"
                )
            yield [self._draft(batch, story, *made) for story, made in enumerate(zip(plans, told, strict=True))]

    def _steered(self, plan: Plan, batch: Batch, story: int) -> Plan:
        """With the user's own τ or plan, and the words to include."""
        options: dict[str, Any] = {name: batch[name][story] for name in ("tau", "plan", "included") if name in batch}
        if options.get("tau") is not None:
            if not (maps := plan.maps):
                raise UserError("tau needs a model whose selector is MCSM")
            plan = clique_plan(maps.candidates, maps.m_c, maps.m_i, self.model.recipe.selector.cliques, options["tau"])
        concepts = options.get("plan") or plan.concepts
        # Some selectors pick words that are no candidates.
        concepts = [[word for word in own if word not in safety.WORDS] for own in concepts]
        included = options.get("included") or [[]] * len(concepts)
        joined = [list(dict.fromkeys([*wanted, *own])) for wanted, own in zip(included, concepts, strict=True)]
        return Plan(joined, plan.maps)

    def _draft(self, batch: Batch, story: int, plan: Plan, samples: list[list[str]]) -> Draft:
        recipe, photos = self.model.recipe, len(plan.concepts)
        scores = -np.arange(len(samples), dtype=float)
        if recipe.decoding.method == "nucleus" and recipe.decoding.candidates > 1:
            fits = np.zeros((photos, len(self.lexicon.words)), np.float32)
            if "seen" in batch or weights.features_are_siglips(self.model.fingerprints):
                fits = self.lexicon.fits(batch["seen" if "seen" in batch else "features"][story][:photos])
            sight = Sight(fits, plan.maps.chances() if plan.maps else {})
            scores = np.array(Ranker(self.lexicon, recipe.ranking).scores(samples, sight))
        order = np.argsort(-scores, kind="stable")
        tags = [self.lexicon.decode(row) for row in batch["tags"][story][:photos]]
        candidates = self.selector.candidate_words(batch, story)
        return Draft(tags, candidates, plan, [samples[index] for index in order], scores[order].tolist())


def _story_seeds(batch: Batch, seed: int) -> list[int]:
    """A story's randomness comes from the seed and its own photos, not from its place in a batch.

    With the seed alone, all stories would share their draws, and begin alike.
    """
    check_number("the seed", seed, int, 0, 2**32 - 1)
    places = batch.get("first_photo", np.zeros(len(batch["tags"]), int))  # Like windows of an album must differ too.
    return [
        zlib.crc32(np.append(tags[:, 0], place).astype(np.int32).tobytes(), seed)
        for tags, place in zip(batch["tags"], places, strict=True)
    ]
