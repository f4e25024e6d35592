"""`vst reproduce --paper persona`: the clusters, the classifiers and the six models. Running it again resumes."""

import dataclasses
import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Int

from vst_jax.components import Environment
from vst_jax.config import ClassifierConfig, Recipe
from vst_jax.data.corpus import Sources
from vst_jax.data.dataset import Prepared
from vst_jax.evaluation import layouts, metrics
from vst_jax.papers.prabhumoye2019 import judge
from vst_jax.papers.prabhumoye2019.scorer import PersonaScorer
from vst_jax.papers.reproduction import Scores, reproduce
from vst_jax.parallel import hosts
from vst_jax.personas.classifier import Classifier
from vst_jax.personas.labelling import binary_examples, in_groups
from vst_jax.personas.table import PRESETS
from vst_jax.storage.files import PathLike, absolute
from vst_jax.training.loop import Run
from vst_jax.training.personas import discover
from vst_jax.training.train import open_run
from vst_jax.types.examples import Utterance

_GROUPS = list(PRESETS.values())
Verdicts = Int[np.ndarray, "texts personas"]  # Whether each persona's classifier accepts each text.
# It trains classifiers on some utterances, as a stage with the given name, and gives their verdicts on some texts.
_FitAndPredict = Callable[[Sequence[Utterance], str, list[str]], Verdicts]


def study(
    recipes: Mapping[str, Recipe],
    classifiers: Mapping[str, ClassifierConfig],
    sources: Sources,
    workdir: PathLike,
    split: str = "test",
    overwrite: bool = False,
    folds: int = 5,
) -> Scores:
    """Returns all that the persona paper's tables show. Every host of a cluster calls this, on one workdir.

    Args:
        recipes: The story models by their names, with the persona-blind one first.
        classifiers: The classifiers to compare, beside a TF-IDF baseline.
        sources: The files that the data is prepared from.
        workdir: The folder for the data and the runs.
        split: The split to score.
        overwrite: Also replace files that vst_jax did not write.
        folds: The number of folds in which the classifiers are cross-validated.
    """
    root = absolute(workdir)
    blind_name, blind_recipe = next(iter(recipes.items()))
    story_scores = reproduce(recipes, sources, root, split, overwrite)
    prepared = Prepared.open(root / "data")

    scorer = PersonaScorer(root / blind_name / "model", prepared)
    references = layouts.read(sources.vist or "", split)
    predictions = hosts.together(lambda: {name: layouts.read(root / name / f"{split}.jsonl") for name in recipes})
    systems = {name: scorer(stories, references) for name, stories in predictions.items()}

    accuracies = {"tfidf": _cross_validate(_tfidf_verdicts, prepared, split, folds)}
    for name, config in classifiers.items():
        recipe = dataclasses.replace(blind_recipe, classifier=config)
        accuracies[name] = _score_cnn(recipe, prepared, root / "classifiers" / name, split, folds)

    with open_run(blind_recipe, root / "discovery") as run:
        hosts.on_leader(lambda: run.workdir.claim(blind_recipe, prepared))
        clusters = discover(blind_recipe, prepared, run)
    return {"stories": story_scores[blind_name], "systems": systems, "classifiers": accuracies, "clusters": clusters}


def _tfidf_verdicts(training: Sequence[Utterance], _stage: str, texts: list[str]) -> Verdicts:
    examples = binary_examples(training, _GROUPS, sampled=False)
    labels = np.stack([example.labels for example in examples])
    weights = np.stack([example.weights for example in examples])
    return judge.tfidf_verdicts([example.text for example in examples], labels, weights, texts)


def _score_cnn(recipe: Recipe, prepared: Prepared, workdir: Path, split: str, folds: int) -> Scores:
    sampled = recipe.classifier.negatives == "sampled"
    validation = binary_examples(prepared.utterances("val"), _GROUPS, sampled)
    environment = Environment(recipe, prepared.lexicon, recipe.dtype)

    def cnn_verdicts(run: Run, training: Sequence[Utterance], stage: str, texts: list[str]) -> Verdicts:
        classifier = Classifier(environment, len(_GROUPS), stage=stage)
        params = run.fit(classifier, binary_examples(training, _GROUPS, sampled), validation)
        return classifier.predict(params, texts)

    with open_run(recipe, workdir) as run:
        hosts.on_leader(lambda: run.workdir.claim(recipe, prepared))
        return _cross_validate(functools.partial(cnn_verdicts, run), prepared, split, folds)


def _cross_validate(fit_and_predict: _FitAndPredict, prepared: Prepared, split: str, folds: int) -> Scores:
    """Scores classifiers across folds of the training utterances, and on `split`. A photo's dialogue is in one fold."""
    training, training_personas = in_groups(prepared.utterances("train"), _GROUPS)
    fold_of = np.array([zlib.crc32(utterance.image.encode()) % folds for utterance in training])
    verdicts = np.zeros((len(training), len(_GROUPS)), int)
    for fold in range(folds):
        learned = [training[index] for index in np.flatnonzero(fold_of != fold)]
        texts = [training[index].text for index in np.flatnonzero(fold_of == fold)]
        verdicts[fold_of == fold] = fit_and_predict(learned, f"fold{fold}", texts)

    held_out, held_out_personas = in_groups(prepared.utterances(split), _GROUPS)
    held_out_verdicts = fit_and_predict(training, "all", [utterance.text for utterance in held_out])
    return {
        "folds": _accuracies(training, training_personas, verdicts),
        "split": _accuracies(held_out, held_out_personas, held_out_verdicts),
    }


def _accuracies(utterances: Sequence[Utterance], personas: Int[np.ndarray, " texts"], verdicts: Verdicts) -> Scores:
    images = [utterance.image for utterance in utterances]
    labels = personas[:, None] == np.arange(len(_GROUPS))
    accuracies = judge.balanced_accuracies(images, labels, verdicts, list(PRESETS))
    return metrics.summary(accuracies) | {"utterances": len(images)}
