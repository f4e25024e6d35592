"""Tables 1 to 3 of Chen et al. (2021) in Markdown, with our figures beside the paper's."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class _Table:
    title: str
    columns: dict[str, str]  # Heading to metric. The paper has the first few.
    rows: list[tuple[str, str | None, tuple[float, ...]]]  # Label, our system, and the paper's figures.


_TABLES = (
    _Table(
        "Table 1: concept selection. R and F are over the gold candidates, as in the paper, or over all gold words",
        {"P": "candidate_p", "R": "candidate_r", "F": "candidate_f", "R, all": "concept_r", "F, all": "concept_f"},
        [
            ("Rand", "rand_rnn", (2.68, 2.45, 2.56)),
            ("Frequency", "frequency_rnn", ()),
            ("C_Attn", "c_attn_rnn", (30.38, 43.37, 35.86)),
            ("I2C", "i2c_rnn", (31.32, 20.75, 24.96)),
            ("SSM", "ssm_rnn", (40.43, 40.30, 40.36)),
            ("MCSM", "mcsm_rnn", (45.30, 40.90, 42.99)),
        ],
    ),
    _Table(
        "Table 2: diversity, which falls as the number of stories grows",
        {"Dist-2": "dist_2", "Dist-3": "dist_3", "Dist-4": "dist_4"},
        [
            ("INet", "inet", (8.36, 18.92, 31.02)),
            ("KS", "ks", (10.84, 22.90, 36.51)),
            ("KG-Story (quoted, not run)", None, (18.73, 38.65, 57.22)),
            ("MCSM + RNN", "mcsm_rnn", (13.98, 34.01, 54.11)),
            ("Image + BART", "image_bart", (21.63, 46.23, 67.57)),
            ("MCSM + BART", "mcsm_bart", (34.95, 69.88, 88.74)),
            ("Gold", "gold", (47.76, 82.27, 95.05)),
        ],
    ),
    _Table(
        "Table 3: story quality",
        {"B-3": "bleu_3", "B-4": "bleu_4", "ROUGE-L": "rouge_l", "METEOR": "meteor", "CIDEr-D": "cider_d"},
        [
            ("INet", "inet", (23.5, 14.4, 29.7, 35.3, 9.5)),
            ("KS", "ks", (24.7, 15.0, 31.0, 35.0, 9.8)),
            ("Rand + RNN", "rand_rnn", (13.3, 6.1, 27.2, 31.1, 2.2)),
            ("Frequency + RNN", "frequency_rnn", ()),
            ("C_Attn + RNN", "c_attn_rnn", (20.7, 11.2, 29.7, 34.5, 7.8)),
            ("I2C + RNN", "i2c_rnn", ()),
            ("SSM + RNN", "ssm_rnn", (22.1, 12.0, 30.0, 35.4, 10.5)),
            ("MCSM + RNN", "mcsm_rnn", (23.1, 13.0, 30.7, 36.1, 11.0)),
            ("Image + BART", "image_bart", ()),
            ("MCSM + BART", "mcsm_bart", ()),
        ],
    ),
)


def cell(scores: Mapping[str, Any], metric: str) -> str:
    if scores.get(metric) is None:
        return "–"
    interval = scores["intervals"].get(metric)
    return f"{scores[metric]:.1f}" + (f" ({interval[0]:.1f}–{interval[1]:.1f})" if interval else "")


def table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
    return f"**{title}.**\n\n" + "\n".join(lines)


def scope(scores: Mapping[str, Any]) -> str:
    counts = f"{scores['stories']} albums; {scores['caption_photos']} of their {scores['photos']} photos were captions."
    return f"{counts} In brackets, 95% bootstrap intervals."


def markdown(scores: Mapping[str, Mapping[str, Any]]) -> str:
    lines = [f"{scope(next(iter(scores.values())))} The paper's figures are for 1,010 albums of full VIST."]
    for own in _TABLES:
        quoted, rows = " / ".join(list(own.columns)[: len(own.rows[0][2])]), []
        for label, system, paper in own.rows:
            ours = [cell(scores.get(system or "", {}), metric) for metric in own.columns.values()]
            rows.append([label, *ours, " / ".join(map(str, paper)) or "–"])
        lines.append(table(own.title, ["system", *own.columns, f"paper: {quoted}"], rows))
    return "\n\n".join(lines)
