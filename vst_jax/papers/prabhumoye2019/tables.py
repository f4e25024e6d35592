"""Writes Tables 2 to 4 of Prabhumoye et al. (2019) in Markdown, with our metrics beside the paper's."""

import dataclasses
import statistics
from collections.abc import Mapping
from typing import Any

from vst_jax.papers.markdown import NO_VALUE, cell, scope, table
from vst_jax.personas.table import PRESETS


@dataclasses.dataclass(frozen=True)
class _PaperSystem:
    """The metrics that the paper reports for a system: each persona's accuracy (Table 3), and ROUGE-L (Table 4)."""

    label: str
    accuracies: tuple[float, ...]
    rouge_l: float


_PAPER_SYSTEMS = {
    "glocal": _PaperSystem("Glocal", (69.90, 73.29, 51.55, 34.91, 65.86), 18.05),
    "mpp": _PaperSystem("MPP", (69.35, 72.44, 47.54, 33.83, 58.49), 17.13),
    "lepc": _PaperSystem("LEPC", (70.10, 73.24, 52.13, 34.59, 66.42), 18.14),
    "lepd": _PaperSystem("LEPD", (76.44, 79.20, 33.71, 34.02, 67.13), 17.31),
    "sepc": _PaperSystem("SEPC", (76.76, 77.00, 32.84, 44.53, 60.08), 16.65),
    "sepd": _PaperSystem("SEPD", (78.14, 79.44, 31.33, 34.99, 73.88), 16.89),
}
# Table 2 gives these for each persona.
_PAPER_CLASSIFIER_ACCURACIES = (79.12, 81.09, 83.17, 77.95, 84.08)
_PAPER_CLASSIFIER_F1S = (79, 81, 83, 78, 84)

_CLASSIFIER_LABELS = {
    "tfidf": "TF-IDF, logistic regression",
    "plain": "the paper's CNN",
    "embeddings": "CNN on BERT's embeddings",
    "encoder": "CNN on BERT's states",
}


def markdown(found: Mapping[str, Any]) -> str:
    """Returns the tables for the results of `study`. A system that the paper does not have gets a row too."""
    sections = [
        scope(found["stories"]),
        _clusters_table(found["clusters"]),
        _classifiers_table(found["classifiers"]),
        _systems_table(found["systems"]),
    ]
    return "\n\n".join(sections)


def _clusters_table(clusters: Mapping[str, Any]) -> str:
    most_separable = list(clusters.items())[: len(PRESETS)]
    rows = [[name, f"{100 * accuracy:.0f}", ", ".join(traits)] for name, (traits, accuracy) in most_separable]
    return table(f"The most separable of {len(clusters)} clusters", ["name", "accuracy on val", "traits"], rows)


def _classifiers_table(classifiers: Mapping[str, Any]) -> str:
    rows = []
    for name, scores in classifiers.items():
        accuracies = [cell(scores["folds"], column) for column in (*PRESETS, "mean")]
        f1s = [scores["folds"][f"{persona} f1"] for persona in PRESETS]
        f1_cell = " / ".join(f"{f1:.0f}" for f1 in f1s)
        rows.append([_CLASSIFIER_LABELS[name], *accuracies, f1_cell, cell(scores["split"], "mean")])
    rows.append(_paper_classifier_row())

    in_folds = classifiers["tfidf"]["folds"]["utterances"]
    held_out = classifiers["tfidf"]["split"]["utterances"]
    title = (
        "Table 2: balanced accuracy of the classifiers, "
        f"cross-validated on {in_folds} utterances, and on {held_out} held out"
    )
    return table(title, ["classifier", *PRESETS, "mean", "F1", "mean, held out"], rows)


def _paper_classifier_row() -> list[str]:
    accuracies = [str(accuracy) for accuracy in _PAPER_CLASSIFIER_ACCURACIES]
    mean = f"{statistics.mean(_PAPER_CLASSIFIER_ACCURACIES):.1f}"
    f1s = " / ".join(str(f1) for f1 in _PAPER_CLASSIFIER_F1S)
    return ["the paper, on its test set", *accuracies, mean, f1s, NO_VALUE]


def _systems_table(systems: Mapping[str, Any]) -> str:
    paper_headings = ["paper: C1 to C5", "mean", "ROUGE-L"]
    not_in_paper = [NO_VALUE] * len(paper_headings)

    people = next(iter(systems.values()))["baseline"]
    rows = [["people's stories", *_our_cells(people), *not_in_paper]]
    for name, scores in systems.items():
        our_cells = _our_cells(scores["model"])
        if name in _PAPER_SYSTEMS:
            system = _PAPER_SYSTEMS[name]
            rows.append([system.label, *our_cells, *_paper_cells(system)])
        else:
            rows.append([name, *our_cells, *not_in_paper])

    title = "Tables 3 and 4: sentences their persona's classifier accepts, stories the judge names, and ROUGE-L"
    return table(title, ["system", *PRESETS, "mean", "judge", "ROUGE-L", *paper_headings], rows)


def _our_cells(scores: Mapping[str, Any]) -> list[str]:
    without_intervals = {**scores, "intervals": {}}
    by_persona = [cell(without_intervals, persona) for persona in PRESETS]
    overall = [cell(scores, metric) for metric in ("mean", "judge", "rouge_l")]
    return by_persona + overall


def _paper_cells(system: _PaperSystem) -> list[str]:
    accuracies = " / ".join(f"{accuracy:.1f}" for accuracy in system.accuracies)
    return [accuracies, f"{statistics.mean(system.accuracies):.1f}", str(system.rouge_l)]
