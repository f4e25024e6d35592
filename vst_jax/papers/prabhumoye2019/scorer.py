"""`vst evaluate --model`: how far stories are in the personas that were asked for, beside persona-blind ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.data.dataset import Prepared
from vst_jax.errors import UserError
from vst_jax.evaluation import metrics, protocols
from vst_jax.evaluation.layouts import Told
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.papers.prabhumoye2019 import judge
from vst_jax.personas.classifier import Classifier, grouped
from vst_jax.personas.table import PRESETS, Personas, find
from vst_jax.storage.files import PathLike


class PersonaScorer:
    def __init__(self, folder: PathLike, prepared: Prepared) -> None:
        model = ModelFolder.load(folder)
        if "personas" not in model.parts:
            raise UserError(f"--model {folder}: has no personas")
        self._names, groups, self._classifier = list(PRESETS), list(PRESETS.values()), None
        # BART's voices have no classifiers, and are scored on the five presets by the judge alone.
        if "classifier" in model.parts:
            own, self._params = Personas.from_part(model.parts["personas"]), model.parts["classifier"].arrays
            self._names, groups = own.names, own.traits
            lexicon = Lexicon.from_part(model.parts["lexicon"])
            self._classifier = Classifier(model.recipe, lexicon, "float32", len(groups))
        utterances, labels = grouped(prepared.split("train", "utterances"), groups)
        if len(set(labels)) < len(groups):
            raise UserError(f"--data {prepared.folder.parent}: lacks utterances of some of the model's personas")
        self._judge = judge.fit_judge([utterance["text"] for utterance in utterances], labels)

    def _scores(self, stories: Sequence[Told], wanted: np.ndarray) -> dict[str, Any]:
        texts = [text for story in stories for text in story.passages]
        owners = np.repeat(np.arange(len(stories)), [len(story.passages) for story in stories])
        albums = np.array([story.album_id for story in stories])
        names, found = self._names, {}
        if self._classifier:
            agreed = self._classifier.predict(self._params, texts)[np.arange(len(texts)), wanted[owners]] == 1
            found = judge.accuracies(albums[owners].tolist(), wanted[owners], agreed, names)
        evidence = np.zeros((len(stories), len(names)))
        np.add.at(evidence, owners, self._judge.predict_log_proba(texts))
        judged = judge.accuracies(albums.tolist(), wanted, evidence.argmax(axis=1) == wanted, names)["mean"]
        return metrics.summary(found | {"judge": judged})

    def __call__(
        self, predictions: Sequence[Told], references: Sequence[Told], baseline: Sequence[Told] | None = None
    ) -> dict[str, Any]:
        """A story's baseline is a persona-blind one for its photos or album: from `baseline`, or else a person's."""
        if not all(story.persona and story.passages for story in predictions):
            raise UserError(
                "--predictions: each story needs a persona and sentences, as `vst generate` gives a persona model's"
            )
        told = list({(story.album_id, story.photos, story.persona): story for story in predictions}.values())
        wanted = np.array([find(story.persona or "", self._names) for story in told])
        blind = {key: story for story in reversed(baseline or references) for key in (story.album_id, story.photos)}
        if lacking := [story.album_id for story in told if story.album_id not in blind]:
            raise UserError(f"{'--baseline' if baseline else '--references'} has no story for album {lacking[0]}")
        others = [(story.photos and blind.get(story.photos)) or blind[story.album_id] for story in told]
        scores = {"model": self._scores(told, wanted), "baseline": self._scores(others, wanted)}
        albums = {story.album_id for story in told}
        own = [story for story in references if story.album_id in albums]
        for side, stories in (("model", predictions), ("baseline", baseline and others)):
            overlap = protocols.evaluate(stories, own, with_meteor=False) if stories else {}
            scores[side]["rouge_l"] = overlap.get("rouge_l")
        writers = "a model" if baseline else "people"
        return {"names": self._names, "stories": len(told), "baseline_is": writers} | scores
