"""A trained model at work: from features and tags to a plan, and from the plan to passages."""

import dataclasses
import functools
import zlib
from typing import Any, Self

import jax
import numpy as np

from vst_jax import parallel
from vst_jax.component import find
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.concepts.plan import Plan
from vst_jax.config import Recipe, check_settings
from vst_jax.errors import UserError
from vst_jax.files import PathLike
from vst_jax.model_folder import ModelFolder
from vst_jax.parallel import Batch, Tree
from vst_jax.selectors import Selector
from vst_jax.writers import Writer

BATCH = 32  # Stories that callers should pass at a time.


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
    samples: list[list[str]]  # Each has a passage for each photo.


class Pipeline:
    def __init__(self, model: ModelFolder) -> None:
        parallel.cache_compilations()
        self.model, recipe = model, model.recipe
        self.lexicon = Lexicon.from_part(model.parts["lexicon"])
        selector, writer = component_classes(recipe)
        self.selector = selector(recipe, self.lexicon, "float32", model.parts["selector"].words)
        self.writer = writer(recipe, self.lexicon, recipe.decoding.dtype, model.parts["writer"].words)
        self._selector_params = jax.device_put(model.parts["selector"].arrays)

    @classmethod
    def load(cls, folder: PathLike, **decoding: Any) -> Self:
        """`decoding` overrides settings of the recipe's `DecodingConfig`."""
        model = ModelFolder.load(folder)
        model.recipe.decoding = dataclasses.replace(model.recipe.decoding, **decoding)
        check_settings(model.recipe.decoding, "decoding")
        return cls(model)

    @functools.cached_property
    def _writer_weights(self) -> Tree:
        return self.writer.decoding_weights(jax.device_put(self.model.parts["writer"].arrays))

    def with_candidates(self, batch: Batch) -> Batch:
        graphs = [self.lexicon.graph.candidates(tags, self.model.recipe.data) for tags in batch["tags"]]
        candidates, ties = map(np.stack, zip(*graphs, strict=True))
        return batch | {"candidates": candidates, "ties": ties}

    def plans(self, batch: Batch, seed: int) -> list[Plan]:
        return self.selector.plans(self._selector_params, batch, _story_seeds(batch, seed))

    def run(self, batch: Batch, seed: int, samples: int = 1, readable: bool = True) -> list[Draft]:
        """`batch` holds `features`, `tags` and `photo_mask`."""
        batch = self.with_candidates(batch)
        plans = self.plans(batch, seed)
        concepts = [plan.concepts for plan in plans]
        told = self.writer.write(self._writer_weights, batch, concepts, _story_seeds(batch, seed), samples, readable)
        return [
            Draft(
                [self.lexicon.spell(row) for row in batch["tags"][story][: len(plan.concepts)]],
                self.selector.candidate_words(batch, story),
                plan,
                told[story],
            )
            for story, plan in enumerate(plans)
        ]


def _story_seeds(batch: Batch, seed: int) -> list[int]:
    """A story's randomness comes from the seed and its own photos, not from its place in a batch.

    With the seed alone, all stories would share their draws, and begin alike.
    """
    if not 0 <= seed < 2**32:
        raise UserError(f"the seed must lie between 0 and {2**32 - 1}, not {seed}")
    return [zlib.crc32(tags[:, 0].astype(np.int32).tobytes(), seed) for tags in batch["tags"]]
