"""The stages before a persona model's writer: choosing the personas, and training their classifiers."""

import dataclasses
import logging
from collections.abc import Callable, Sequence

import numpy as np

from vst_jax.components.component import Component
from vst_jax.config import Recipe
from vst_jax.config.settings import differences
from vst_jax.data.batches import Example
from vst_jax.data.dataset import Prepared
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import ModelFolder, Part
from vst_jax.parallel import hosts
from vst_jax.personas.classifier import Classifier, binary_examples, grouped, labelled
from vst_jax.personas.table import PRESETS, Personas, Traits
from vst_jax.types.trees import PyTree

Fit = Callable[[Component, Sequence[Example], Sequence[Example]], PyTree]  # From training and validation examples.


def check(recipe: Recipe, prepared: Prepared) -> None:
    config, traits = recipe.classifier, prepared.traits.names
    if config.personas == "paper":
        for name, own in PRESETS.items():
            if not set(own) & set(traits):
                raise UserError(f"{prepared.folder.parent}: has no utterance of persona {name} ({', '.join(own)})")
    elif len(traits) < config.clusters or not prepared.has("val", "utterances"):
        raise UserError(f"{prepared.folder.parent}: finding personas needs valid.json and {config.clusters} traits")


def reused(recipe: Recipe, model: ModelFolder) -> dict[str, Part]:
    """Another model's personas and classifiers, if they are what this recipe would train."""
    theirs = model.recipe.classifier
    ours = dataclasses.replace(recipe.classifier, start_from=theirs.start_from, schedule=theirs.schedule)
    if changed := differences(theirs, ours, "config.classifier"):
        raise UserError(f"start_from {recipe.classifier.start_from}: is of another recipe ({changed})")
    return {name: model.parts[name] for name in ("personas", "classifier")}


def clusters(traits: Traits, count: int, seed: int) -> dict[str, list[str]]:
    """K-means of the traits' vectors. A cluster is named after the trait nearest to its centre."""
    from sklearn.cluster import KMeans

    means = KMeans(count, n_init=10, random_state=seed).fit(traits.vectors.astype(np.float64))
    order = np.argsort(means.transform(traits.vectors.astype(np.float64)).min(axis=1), kind="stable")
    members = ([traits.names[index] for index in order if means.labels_[index] == label] for label in range(count))
    return {names[0]: sorted(names) for names in members if names}


def discover(recipe: Recipe, prepared: Prepared, fit: Fit) -> dict[str, tuple[list[str], float]]:
    """Each cluster's traits, and the share of its val utterances that a classifier of all names; best first."""
    found = clusters(prepared.traits, recipe.classifier.clusters, recipe.seed)
    splits = [grouped(prepared.split(split, "utterances"), list(found.values())) for split in ("train", "val")]
    # Each cluster weighs the same, or the largest would be the most often right.
    examples = [
        labelled(kept, labels[:, None], (len(labels) / len(found) / np.bincount(labels)[labels])[:, None])
        for kept, labels in splits
    ]
    classifier = Classifier(recipe, prepared.lexicon, recipe.dtype, 1, len(found), "discovery")
    kept, labels = splits[1]
    params = fit(classifier, examples[0], examples[1])
    right = classifier.predict(params, [utterance["text"] for utterance in kept])[:, 0] == labels
    accuracies = np.bincount(labels, right, len(found)) / np.bincount(labels, minlength=len(found)).clip(1)
    ranked = sorted(zip(found, accuracies, strict=True), key=lambda pair: -pair[1])
    return {name: (found[name], float(accuracy)) for name, accuracy in ranked}


def learn(recipe: Recipe, prepared: Prepared, fit: Fit) -> dict[str, Part]:
    """The `personas` and `classifier` parts of a model."""
    config, groups = recipe.classifier, PRESETS
    if config.personas == "discovered":
        # The leader's choice, since hosts of different make might round a tie differently.
        best = list(discover(recipe, prepared, fit).items())[: config.count]
        groups = hosts.from_leader(lambda: {name: traits for name, (traits, _) in best})
        groups = dict(sorted(groups.items()))
        logging.getLogger(__name__).info("The personas are %s.", ", ".join(groups))
    personas = Personas.of(groups, prepared.traits)
    if refused := [name for name in groups if name not in personas.offered]:
        logging.getLogger(__name__).warning("No story will be in %s, which suit no family album.", ", ".join(refused))
    classifier = Classifier(recipe, prepared.lexicon, recipe.dtype, len(groups))
    training, validation = (
        binary_examples(prepared.split(split, "utterances"), list(groups.values()), config.negatives == "sampled")
        if prepared.has(split, "utterances")
        else []
        for split in ("train", "val")
    )
    return {
        "personas": personas.to_part(),
        "classifier": Part(fit(classifier, training, validation)),
    }
