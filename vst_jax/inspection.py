"""The maps of any MCSM, finished or in training, and what lies behind them."""

import dataclasses
from pathlib import Path
from typing import Self

import jax
import numpy as np

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.concepts.plan import Maps
from vst_jax.config import WINDOW, Recipe
from vst_jax.data import batches
from vst_jax.data.batches import Example
from vst_jax.data.dataset import Prepared
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import MANIFEST, STARTER, ModelFolder
from vst_jax.parallel.devices import Batch
from vst_jax.parallel.padding import padded
from vst_jax.selectors.mcsm import McsmSelector
from vst_jax.storage.files import PathLike, absolute
from vst_jax.training import checkpoints, workdir
from vst_jax.types.stories import Origin, Reasons, StoryRecord
from vst_jax.types.trees import PyTree


class Inspector:
    """Its methods take a `Story`, or an example of a prepared split; `window` counts from 0 in a long album."""

    def __init__(self, recipe: Recipe, lexicon: Lexicon, params: PyTree) -> None:
        if recipe.selector.kind != "mcsm":
            raise UserError(f"only MCSM has correlation maps, and this model's selector is {recipe.selector.kind}")
        self._selector = McsmSelector(recipe, lexicon, "float32")
        self._weights = self._selector.planning_weights(params)

    @classmethod
    def load(cls, path: PathLike | None = None, data: PathLike | None = None) -> Self:
        """A model folder, the bundled model, or `WORKDIR/checkpoints/selector/STEP` with the run's prepared `data`."""
        folder = absolute(STARTER if path is None else path)
        if (folder / MANIFEST).exists() or folder.parent.name != "selector":
            model = ModelFolder.load(folder)
            return cls(model.recipe, Lexicon.from_part(model.parts["lexicon"]), model.parts["selector"].arrays)
        record = workdir.RunRecord.read(folder.parents[2])
        prepared = Prepared.open(data or folder.parents[2] / "data")
        if not record.is_on(prepared):
            raise UserError(f"{prepared.folder.parent}: is not the data that {folder.parents[2]} was trained on")
        return cls(record.recipe, prepared.lexicon, checkpoints.read(folder)["state"]["params"])

    @classmethod
    def load_checkpoints(cls, run: PathLike, data: PathLike | None = None) -> dict[str, Self]:
        """One for each of a run's selector checkpoints, by titles such as "step 100"."""
        found: dict[int, Path] = checkpoints.whole_ones(absolute(run, "checkpoints", "selector"))
        if not found:
            raise UserError(f"{run}: has no checkpoint of a selector")
        return {f"step {step}": cls.load(path, data) for step, path in sorted(found.items())}

    def _batch(self, story: StoryRecord | Example, window: int) -> Batch:
        lexicon, config = self._selector.lexicon, self._selector.recipe.data
        if isinstance(story, StoryRecord):
            places = story.seen.windows[window][0]
            rows = [[lexicon.ids[word] for word in story.tags[place] if word in lexicon.ids] for place in places]
            tags = padded(rows, config.tags)
            candidates, ties = lexicon.candidates(tags, config, story.excluded)
            arrays = {"features": story.seen.features[places], "tags": tags, "candidates": candidates, "ties": ties}
            story = batches.filled(arrays)
        lexicon.check_features(story["features"])
        return batches.collate([story])

    def _maps(self, batch: Batch) -> Maps:
        (plan,) = self._selector.plans(self._weights, batch, [0])
        assert plan.maps
        return plan.maps

    def maps(self, story: StoryRecord | Example, window: int = 0) -> Maps:
        return self._maps(self._batch(story, window))

    def gold(self, example: Example) -> Maps:
        """The targets of Eq. 4 for a story that a person wrote; its clique is the gold concepts."""
        batch, present = self._batch(example, 0), example["photo_mask"]
        marks, paired = example["gold"][present], self._selector.paired(batch)[0, present]
        m_c = np.outer(paired, paired) & ~np.eye(paired.size, dtype=bool)
        truth = {"m_c": m_c.astype(np.float32), "m_i": marks.astype(np.float32), "tau": 1.0, "eligible": marks}
        return dataclasses.replace(self._maps(batch), **truth, cliques=[np.flatnonzero(marks)], scores=np.zeros(1))

    def reasons(self, story: StoryRecord | Example, window: int = 0) -> Reasons:
        batch, selector = self._batch(story, window), self._selector
        maps, words, graph = self._maps(batch), selector.lexicon.words, selector.lexicon.graph
        photos, size = np.add(maps.m_i.shape, (0, 1))
        origins = [
            Origin(photo, words[word], words[seed], strength)
            for photo in range(photos)
            for word, seed, strength in graph.origins(batch["tags"][0, photo], batch["candidates"][0, photo])
        ]
        params, tables = self._weights
        inputs = selector.scoring_inputs(batch)
        _, noted = selector.module.apply({"params": params}, inputs, tables, mutable="attention")
        banded = np.array(jax.tree.leaves(noted)).reshape(-1, WINDOW, selector.recipe.selector.heads, size, 3 * size)
        attention = np.zeros((len(banded), banded.shape[2], photos * size, (photos + 2) * size), np.float32)
        for photo in range(photos):  # A photo's nodes see those of the previous, the same and the next photo.
            attention[:, :, photo * size : (photo + 1) * size, photo * size : (photo + 3) * size] = banded[:, photo]
        return Reasons(maps, origins, attention[..., size:-size])
