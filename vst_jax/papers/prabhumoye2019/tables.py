"""Tables 2 to 4 of Prabhumoye et al. (2019) in Markdown, with our figures beside the paper's."""

import statistics
from collections.abc import Mapping
from typing import Any

from vst_jax.papers.chen2021.tables import cell, scope, table
from vst_jax.personas.table import PRESETS

_CLASSIFIERS = {
    "tfidf": "TF-IDF, logistic regression",
    "plain": "the paper's CNN",
    "embeddings": "CNN on BERT's embeddings",
    "encoder": "CNN on BERT's states",
}
_ACCURACY, _F1 = (79.12, 81.09, 83.17, 77.95, 84.08), (79, 81, 83, 78, 84)
_SYSTEMS = {  # Table 3's row, and ROUGE-L.
    "glocal": ((69.90, 73.29, 51.55, 34.91, 65.86), 18.05),
    "mpp": ((69.35, 72.44, 47.54, 33.83, 58.49), 17.13),
    "lepc": ((70.10, 73.24, 52.13, 34.59, 66.42), 18.14),
    "lepd": ((76.44, 79.20, 33.71, 34.02, 67.13), 17.31),
    "sepc": ((76.76, 77.00, 32.84, 44.53, 60.08), 16.65),
    "sepd": ((78.14, 79.44, 31.33, 34.99, 73.88), 16.89),
}


def _classifiers(found: Mapping[str, Any]) -> str:
    def f1(scores: Mapping[str, Any]) -> str:
        return " / ".join(f"{scores[f'{name} f1']:.0f}" for name in PRESETS)

    counts = [found["tfidf"][part]["utterances"] for part in ("folds", "split")]
    rows = [
        [
            _CLASSIFIERS[name],
            *(cell(own["folds"], column) for column in (*PRESETS, "mean")),
            f1(own["folds"]),
            cell(own["split"], "mean"),
        ]
        for name, own in found.items()
    ]
    accuracies = [*map(str, _ACCURACY), f"{statistics.mean(_ACCURACY):.1f}"]
    paper = ["the paper, on its test set", *accuracies, " / ".join(map(str, _F1)), "–"]
    title = "Table 2: balanced accuracy of the classifiers, cross-validated on {} utterances, and on {} held out"
    return table(title.format(*counts), ["classifier", *PRESETS, "mean", "F1", "mean, held out"], [*rows, paper])


def _systems(found: Mapping[str, Any]) -> str:
    def row(label: str, scores: Mapping[str, Any]) -> list[str]:
        return [
            label,
            *(cell({**scores, "intervals": {}}, name) for name in PRESETS),
            *(cell(scores, name) for name in ("mean", "judge", "rouge_l")),
        ]

    rows = [row("people's stories", next(iter(found.values()))["baseline"]) + ["–"] * 3]
    for name, scores in found.items():
        each, rouge = _SYSTEMS[name]
        label = name.capitalize() if name == "glocal" else name.upper()
        paper = [" / ".join(f"{x:.1f}" for x in each), f"{statistics.mean(each):.1f}", str(rouge)]
        rows.append(row(label, scores["model"]) + paper)
    title = "Tables 3 and 4: sentences their persona's classifier accepts, stories the judge names, and ROUGE-L"
    return table(title, ["system", *PRESETS, "mean", "judge", "ROUGE-L", "paper: C1 to C5", "mean", "ROUGE-L"], rows)


def markdown(found: Mapping[str, Any]) -> str:
    best, stories = list(found["clusters"].items())[: len(PRESETS)], found["stories"]
    rows = [[name, f"{100 * accuracy:.0f}", ", ".join(traits)] for name, (traits, accuracy) in best]
    title = f"The most separable of {len(found['clusters'])} clusters"
    clusters = table(title, ["name", "accuracy on val", "traits"], rows)
    return "\n\n".join([scope(stories), clusters, _classifiers(found["classifiers"]), _systems(found["systems"])])
