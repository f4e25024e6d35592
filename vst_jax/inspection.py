"""The correlation maps of any MCSM, finished or in training, and what lies behind them."""

import dataclasses
from typing import Self

import jax
import numpy as np
from jaxtyping import Float

from vst_jax.components import Environment
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import WINDOW, Recipe
from vst_jax.data.dataset import Prepared
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import MANIFEST, STARTER, ModelFolder
from vst_jax.parallel.padding import padded
from vst_jax.selectors.mcsm import McsmConfig, McsmSelector, pairs_of
from vst_jax.storage.files import PathLike, absolute
from vst_jax.training import checkpoints
from vst_jax.training.workdir import RunRecord
from vst_jax.types.examples import Example
from vst_jax.types.plans import Maps
from vst_jax.types.stories import Origin, Reasons, StoryRecord
from vst_jax.types.trees import Params
from vst_jax.types.windows import Window, WindowBatch


class Inspector:
    """Shows what one MCSM makes of a `Story`, or of an example of a prepared split.

    For an album of more than five photos, `window` says which of its windows is meant, counting from 0.
    """

    def __init__(self, recipe: Recipe, lexicon: Lexicon, params: Params) -> None:
        if not isinstance(recipe.selector, McsmConfig):
            raise UserError(f"only MCSM has correlation maps, and this model's selector is {recipe.selector.kind}")
        self._recipe = recipe
        self._lexicon = lexicon
        self._selector = McsmSelector(recipe.selector, Environment(recipe, lexicon, "float32"))
        self._weights = self._selector.planning_weights(params)

    @classmethod
    def load(cls, path: PathLike | None = None, data: PathLike | None = None) -> Self:
        """Opens the selector of a model or of a checkpoint.

        Args:
            path: A model folder, `WORKDIR/checkpoints/selector/STEP`, or None for the bundled model.
            data: The prepared data that a checkpoint's run is on, if that is not `WORKDIR/data`.
        """
        path = STARTER if path is None else path
        folder = absolute(path)
        if (folder / MANIFEST).exists() or folder.parent.name != "selector":
            model = ModelFolder.load(path)
            return cls(model.recipe, Lexicon.from_part(model.parts["lexicon"]), model.parts["selector"].arrays)
        workdir = folder.parents[2]
        record = RunRecord.read(workdir)
        prepared = Prepared.open(data or workdir / "data")
        if not record.is_on(prepared):
            raise UserError(f"{prepared.folder.parent}: is not the data that {workdir} was trained on")
        return cls(record.recipe, prepared.lexicon, checkpoints.read_params(folder))

    @classmethod
    def load_checkpoints(cls, run: PathLike, data: PathLike | None = None) -> dict[str, Self]:
        """Opens each checkpoint of a workdir's selector, and returns them by titles such as "step 100"."""
        paths = checkpoints.by_step(absolute(run, "checkpoints", "selector"))
        if not paths:
            raise UserError(f"{run}: has no checkpoint of a selector")
        return {f"step {step}": cls.load(path, data) for step, path in sorted(paths.items())}

    def maps(self, story: StoryRecord | Example, window: int = 0) -> Maps:
        """Returns this selector's maps for a story's photos."""
        return self._maps(self._window(story, window))

    def gold(self, example: Example) -> Maps:
        """Returns the targets of Eq. 4 for a story that a person wrote, as maps whose clique is the gold concepts."""
        return dataclasses.replace(
            self.maps(example),
            m_c=np.asarray(pairs_of(self._selector.paired(example)[None])[0], np.float32),
            m_i=example.gold.astype(np.float32),
            tau=1.0,
            cliques=[np.flatnonzero(example.gold)],
            scores=np.zeros(1),
            eligible=example.gold,
        )

    def reasons(self, story: StoryRecord | Example, window: int = 0) -> Reasons:
        """Returns the maps, the tag that brought each candidate in, and the GAT's attention."""
        photos = self._window(story, window)
        words = self._lexicon.words
        origins = [
            Origin(photo, words[word], words[tag], strength)
            for photo in range(len(photos))
            for word, tag, strength in self._lexicon.graph.origins(photos.tags[photo], photos.candidates[photo])
        ]
        return Reasons(self._maps(photos), origins, self._attention(photos))

    def _window(self, story: StoryRecord | Example, index: int) -> Window:
        if isinstance(story, Example):
            self._lexicon.check_features(story.window.features)
            return story.window
        # The story may be another model's, so its tags are looked up again, and expanded by this model's graph.
        places, roles = story.seen.spans[index]
        ids = self._lexicon.ids
        rows = [[ids[word] for word in story.tags[place] if word in ids] for place in places]
        config = self._recipe.data
        return self._lexicon.window(
            story.seen.features[places], roles, padded(rows, config.tags), config, story.excluded
        )

    def _maps(self, window: Window) -> Maps:
        [plan] = self._selector.select(self._weights, [window], [0])
        if not plan.maps:
            raise UserError("these photos have no maps, since none of their tags is in the model's vocabulary")
        return plan.maps

    def _attention(self, window: Window) -> Float[np.ndarray, "layers heads gat_nodes gat_nodes"]:
        params, tables = self._weights
        batch = WindowBatch.stack([window])
        _, collected = self._selector.module.apply({"params": params}, batch, tables, mutable="attention")
        heads = self._selector.config.heads
        size = window.candidates.shape[1] + 1
        # A photo's nodes see those of the previous, the same and the next photo, so the whole matrix is banded.
        bands = np.array(jax.tree.leaves(collected)).reshape(-1, WINDOW, heads, size, 3 * size)
        attention = np.zeros((len(bands), heads, len(window) * size, (len(window) + 2) * size), np.float32)
        for photo in range(len(window)):
            attention[:, :, photo * size : (photo + 1) * size, photo * size : (photo + 3) * size] = bands[:, photo]
        return attention[..., size:-size]
