"""`vst evaluate --model`: how far stories are in the personas that were asked for, beside persona-blind ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from vst_jax.components import Environment
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.data.dataset import Prepared
from vst_jax.errors import UserError
from vst_jax.evaluation import metrics, protocols
from vst_jax.evaluation.layouts import Told
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.papers.prabhumoye2019 import judge
from vst_jax.personas.classifier import Classifier
from vst_jax.personas.labelling import in_groups
from vst_jax.personas.table import PRESETS, Personas, find
from vst_jax.storage.files import PathLike


class PersonaScorer:
    """Scores stories by a model's own classifiers, if it has any, and by a judge that took no part in its training."""

    def __init__(self, folder: PathLike, prepared: Prepared) -> None:
        """Opens the model in `folder`, and fits the judge to the training utterances of `prepared`."""
        model = ModelFolder.load(folder)
        if "personas" not in model.parts:
            raise UserError(f"--model {folder}: has no personas")
        # BART's voices have no classifiers, and are scored on the five presets by the judge alone.
        groups = PRESETS
        self._classifier = None
        if "classifier" in model.parts:
            personas = Personas.from_part(model.parts["personas"])
            groups = dict(zip(personas.names, personas.traits, strict=True))
            environment = Environment(model.recipe, Lexicon.from_part(model.parts["lexicon"]), "float32")
            self._classifier = Classifier(environment, len(groups))
            self._params = model.parts["classifier"].arrays
        self._names = list(groups)
        utterances, labels = in_groups(prepared.utterances("train"), list(groups.values()))
        if len(set(labels)) < len(groups):
            raise UserError(f"--data {prepared.folder.parent}: lacks utterances of some of the model's personas")
        self._judge = judge.fit_judge([utterance.text for utterance in utterances], labels)

    def __call__(
        self, predictions: Sequence[Told], references: Sequence[Told], baseline: Sequence[Told] | None = None
    ) -> dict[str, Any]:
        """Scores stories that were told in personas, beside persona-blind ones for the same photos or albums.

        Those come from `baseline` or, if there is none, from the references.
        """
        if not all(story.persona and story.passages for story in predictions):
            raise UserError(
                "--predictions: each story needs a persona and sentences, as `vst generate` gives a persona model's"
            )
        stories = list({(story.album_id, story.photos, story.persona): story for story in predictions}.values())
        personas = np.array([find(story.persona or "", self._names) for story in stories])
        blind_stories = _counterparts(stories, baseline or references, "--baseline" if baseline else "--references")
        model_scores = self._accuracies(stories, personas)
        blind_scores = self._accuracies(blind_stories, personas)

        albums = {story.album_id for story in stories}
        own_references = [story for story in references if story.album_id in albums]
        model_scores["rouge_l"] = _rouge_l(predictions, own_references)
        blind_scores["rouge_l"] = _rouge_l(blind_stories, own_references) if baseline else None
        return {
            "names": self._names,
            "stories": len(stories),
            "baseline_is": "a model" if baseline else "people",
            "model": model_scores,
            "baseline": blind_scores,
        }

    def _accuracies(self, stories: Sequence[Told], personas: Int[np.ndarray, " stories"]) -> dict[str, Any]:
        """Returns the shares of sentences that their persona's classifier accepts, and of stories the judge names."""
        texts = [text for story in stories for text in story.passages]
        story_of_text = np.repeat(np.arange(len(stories)), [len(story.passages) for story in stories])
        albums = np.array([story.album_id for story in stories])
        accuracies = {}
        if self._classifier:
            text_personas = personas[story_of_text]
            verdicts = self._classifier.predict(self._params, texts)
            is_accepted = verdicts[np.arange(len(texts)), text_personas] == 1
            accuracies = judge.accuracies(albums[story_of_text].tolist(), text_personas, is_accepted, self._names)
        evidence = np.zeros((len(stories), len(self._names)))
        np.add.at(evidence, story_of_text, self._judge.predict_log_proba(texts))
        is_named = evidence.argmax(axis=1) == personas
        accuracies["judge"] = judge.accuracies(albums.tolist(), personas, is_named, self._names)["mean"]
        return metrics.summary(accuracies)


def _counterparts(stories: Sequence[Told], others: Sequence[Told], flag: str) -> list[Told]:
    """Returns, for each story, the first of the others that has its photos, or else the first of its album."""
    by_key = {key: other for other in reversed(others) for key in (other.album_id, other.photos)}
    for story in stories:
        if story.album_id not in by_key:
            raise UserError(f"{flag} has no story for album {story.album_id}")
    return [(story.photos and by_key.get(story.photos)) or by_key[story.album_id] for story in stories]


def _rouge_l(stories: Sequence[Told], references: Sequence[Told]) -> float | None:
    return protocols.evaluate(stories, references, with_meteor=False).get("rouge_l")
