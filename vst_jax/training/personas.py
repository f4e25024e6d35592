"""The stages before a persona model's writer: choosing the personas, and training their classifiers."""

import dataclasses
import logging
from typing import NamedTuple

import numpy as np

from vst_jax.components import Environment
from vst_jax.config import Recipe
from vst_jax.config.settings import differences
from vst_jax.data.dataset import Prepared
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.formats.parts import Part
from vst_jax.parallel import hosts
from vst_jax.personas.classifier import Classifier
from vst_jax.personas.labelling import LabelledText, binary_examples, in_groups, labelled
from vst_jax.personas.table import PRESETS, Personas, Traits
from vst_jax.training.loop import Run


class Cluster(NamedTuple):
    """Some traits whose vectors are near each other, and how well their utterances can be told from the rest."""

    traits: list[str]
    accuracy: float  # The share of its val utterances that one classifier of all clusters names.


def check_data(recipe: Recipe, prepared: Prepared) -> None:
    """Refuses data from which the recipe's personas cannot be learned."""
    config = recipe.classifier
    traits = prepared.traits.names
    if config.personas == "paper":
        for name, group in PRESETS.items():
            if set(group).isdisjoint(traits):
                raise UserError(f"{prepared.folder.parent}: has no utterance of persona {name} ({', '.join(group)})")
    elif len(traits) < config.clusters or not prepared.has("val", "utterances"):
        raise UserError(f"{prepared.folder.parent}: finding personas needs valid.json and {config.clusters} traits")


def reused_parts(recipe: Recipe, model: ModelFolder) -> dict[str, Part]:
    """Returns another model's personas and classifiers, and refuses them unless this recipe would train the same."""
    earlier = model.recipe.classifier
    comparable = dataclasses.replace(recipe.classifier, start_from=earlier.start_from, schedule=earlier.schedule)
    changes = differences(earlier, comparable, "config.classifier")
    if changes:
        raise UserError(f"start_from {recipe.classifier.start_from}: is of another recipe ({changes})")
    return {name: model.parts[name] for name in ("personas", "classifier")}


def cluster_traits(traits: Traits, count: int, seed: int) -> dict[str, list[str]]:
    """Clusters the traits' vectors by k-means, and names each cluster after the trait nearest to its centre."""
    from sklearn.cluster import KMeans

    vectors = traits.vectors.astype(np.float64)
    k_means = KMeans(count, n_init=10, random_state=seed).fit(vectors)
    nearest_first = np.argsort(k_means.transform(vectors).min(axis=1), kind="stable")
    clusters = {}
    for label in range(count):
        names = [traits.names[index] for index in nearest_first if k_means.labels_[index] == label]
        if names:
            clusters[names[0]] = sorted(names)
    return clusters


def discover(recipe: Recipe, prepared: Prepared, run: Run) -> dict[str, Cluster]:
    """Clusters the traits, trains one classifier of all clusters, and returns them with the most separable first."""
    groups = cluster_traits(prepared.traits, recipe.classifier.clusters, recipe.seed)

    def examples(split: str) -> list[LabelledText]:
        utterances, labels = in_groups(prepared.utterances(split), list(groups.values()))
        # Each cluster weighs the same, or the largest would be the most often right.
        weights = len(labels) / len(groups) / np.bincount(labels)[labels]
        return labelled(utterances, labels[:, None], weights[:, None])

    classifier = Classifier(Environment(recipe, prepared.lexicon, recipe.dtype), 1, len(groups), "discovery")
    validation = examples("val")
    params = run.fit(classifier, examples("train"), validation)
    labels = np.concatenate([example.labels for example in validation])
    is_right = classifier.predict(params, [example.text for example in validation])[:, 0] == labels
    accuracies = np.bincount(labels, is_right, len(groups)) / np.bincount(labels, minlength=len(groups)).clip(1)
    clusters = {name: Cluster(groups[name], float(value)) for name, value in zip(groups, accuracies, strict=True)}
    return dict(sorted(clusters.items(), key=lambda item: -item[1].accuracy))


def learn(recipe: Recipe, prepared: Prepared, run: Run) -> dict[str, Part]:
    """Chooses the personas and trains their classifiers, and returns those two parts of a model."""
    config = recipe.classifier
    groups = PRESETS
    if config.personas == "discovered":
        best = list(discover(recipe, prepared, run).items())[: config.count]
        # This is the leader's choice, since hosts of different make might round a tie differently.
        groups = hosts.from_leader(lambda: {name: cluster.traits for name, cluster in best})
        groups = dict(sorted(groups.items()))
        logging.getLogger(__name__).info("The personas are %s.", ", ".join(groups))
    personas = Personas.from_groups(groups, prepared.traits)
    refused = [name for name in groups if name not in personas.offered]
    if refused:
        logging.getLogger(__name__).warning("No story will be in %s, which suit no family album.", ", ".join(refused))

    def examples(split: str) -> list[LabelledText]:
        if not prepared.has(split, "utterances"):
            return []
        return binary_examples(prepared.utterances(split), list(groups.values()), config.negatives == "sampled")

    classifier = Classifier(Environment(recipe, prepared.lexicon, recipe.dtype), len(groups))
    params = run.fit(classifier, examples("train"), examples("val"))
    return {"personas": personas.to_part(), "classifier": Part(params)}
