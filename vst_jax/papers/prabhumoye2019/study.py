"""`vst reproduce --paper persona`: the clusters, the classifiers and the six models. Running it again resumes."""

import dataclasses
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vst_jax.config import ClassifierConfig, Recipe
from vst_jax.data.batches import Example
from vst_jax.data.corpus import Sources
from vst_jax.data.dataset import Prepared
from vst_jax.evaluation import layouts, metrics
from vst_jax.papers.prabhumoye2019 import judge
from vst_jax.papers.prabhumoye2019.scorer import PersonaScorer
from vst_jax.papers.reproduction import reproduce
from vst_jax.parallel import hosts
from vst_jax.personas.classifier import Classifier, binary_examples, grouped
from vst_jax.personas.table import PRESETS
from vst_jax.storage.files import PathLike, absolute
from vst_jax.training.loop import Run
from vst_jax.training.personas import discover
from vst_jax.training.train import open_run

SYSTEMS = ("glocal", "mpp", "lepc", "lepd", "sepc", "sepd")
_GROUPS = list(PRESETS.values())
# From training utterances, a name for the run, and texts, to each classifier's verdict on each text.
_Verdicts = Callable[[Sequence[Example], str, list[str]], np.ndarray]


def study(
    recipes: Mapping[str, Recipe],
    classifiers: Mapping[str, ClassifierConfig],
    sources: Sources,
    workdir: PathLike,
    split: str = "test",
    overwrite: bool = False,
    folds: int = 5,
) -> dict[str, Any]:
    """The first recipe is the persona-blind one. Every host of a cluster calls this, with a workdir that all see."""
    root, (blind, first) = absolute(workdir), next(iter(recipes.items()))
    scores = reproduce(recipes, sources, root, split, overwrite)
    prepared = Prepared.open(root / "data")
    scorer, references = PersonaScorer(root / blind / "model", prepared), layouts.read(sources.vist or "", split)
    told = hosts.together(lambda: {name: layouts.read(root / name / f"{split}.jsonl") for name in recipes})
    systems = {name: scorer(stories, references) for name, stories in told.items()}
    found = {"tfidf": _validated(_tfidf, prepared, split, folds)}
    for name, config in classifiers.items():
        recipe = dataclasses.replace(first, classifier=config)
        found[name] = _cnn(recipe, prepared, root / "classifiers" / name, split, folds)
    with open_run(first, root / "discovery") as run:
        hosts.on_leader(lambda: run.workdir.claim(first, prepared))
        clusters = discover(first, prepared, run.fit)
    return {"stories": scores[blind], "systems": systems, "classifiers": found, "clusters": clusters}


def _tfidf(training: Sequence[Example], _name: str, texts: list[str]) -> np.ndarray:
    examples = binary_examples(training, _GROUPS, sampled=False)
    labels, weights = (np.stack([example[name] for example in examples]) for name in ("labels", "weights"))
    return judge.tfidf_verdicts([example["text"] for example in examples], labels, weights, texts)


def _cnn(recipe: Recipe, prepared: Prepared, workdir: Path, split: str, folds: int) -> dict[str, Any]:
    sampled = recipe.classifier.negatives == "sampled"
    validation = binary_examples(prepared.split("val", "utterances"), _GROUPS, sampled)

    def verdicts(run: Run, training: Sequence[Example], name: str, texts: list[str]) -> np.ndarray:
        classifier = Classifier(recipe, prepared.lexicon, recipe.dtype, len(_GROUPS), stage=name)
        return classifier.predict(run.fit(classifier, binary_examples(training, _GROUPS, sampled), validation), texts)

    with open_run(recipe, workdir) as run:
        hosts.on_leader(lambda: run.workdir.claim(recipe, prepared))
        return _validated(lambda *given: verdicts(run, *given), prepared, split, folds)


def _validated(verdicts: _Verdicts, prepared: Prepared, split: str, folds: int) -> dict[str, Any]:
    """Scores across folds of the training utterances, which keep a photo's dialogue together, and on `split`."""

    def texts(utterances: Sequence[Example]) -> list[str]:
        return [utterance["text"] for utterance in utterances]

    def scored(utterances: Sequence[Example], numbers: np.ndarray, found: np.ndarray) -> dict[str, Any]:
        images, labels = [utterance["image"] for utterance in utterances], numbers[:, None] == np.arange(len(_GROUPS))
        accuracies = judge.balanced_accuracies(images, labels, found, list(PRESETS))
        return metrics.summary(accuracies) | {"utterances": len(images)}

    (training, numbers), held_out = (grouped(prepared.split(name, "utterances"), _GROUPS) for name in ("train", split))
    fold = np.array([zlib.crc32(utterance["image"].encode()) % folds for utterance in training])
    found = np.zeros((len(training), len(_GROUPS)), int)
    for number in range(folds):
        learned, left = (np.array(training)[part].tolist() for part in (fold != number, fold == number))
        found[fold == number] = verdicts(learned, f"fold{number}", texts(left))
    return {
        "folds": scored(training, numbers, found),
        "split": scored(*held_out, verdicts(training, "all", texts(held_out[0]))),
    }
