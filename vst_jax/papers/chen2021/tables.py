"""Writes Tables 1 to 3 of Chen et al. (2021) in Markdown, with our metrics beside the paper's."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from vst_jax.papers.markdown import NO_VALUE, cell, scope, table


@dataclasses.dataclass(frozen=True)
class _Row:
    """The line that a system has in a table."""

    label: str
    system: str | None  # This is the key of our scores, or None for a system that we do not run.
    paper_values: tuple[float, ...] = ()


@dataclasses.dataclass(frozen=True)
class _Table:
    """A table that the paper has, with the columns that we fill in."""

    title: str
    columns: dict[str, str]  # This maps each heading to its metric. The paper has the first few.
    rows: list[_Row]


_TABLES = (
    _Table(
        "Table 1: concept selection. R and F are over the gold candidates, as in the paper, or over all gold words",
        {"P": "candidate_p", "R": "candidate_r", "F": "candidate_f", "R, all": "concept_r", "F, all": "concept_f"},
        [
            _Row("Rand", "rand_rnn", (2.68, 2.45, 2.56)),
            _Row("Frequency", "frequency_rnn"),
            _Row("C_Attn", "c_attn_rnn", (30.38, 43.37, 35.86)),
            _Row("I2C", "i2c_rnn", (31.32, 20.75, 24.96)),
            _Row("SSM", "ssm_rnn", (40.43, 40.30, 40.36)),
            _Row("MCSM", "mcsm_rnn", (45.30, 40.90, 42.99)),
        ],
    ),
    _Table(
        "Table 2: diversity, which falls as the number of stories grows",
        {"Dist-2": "dist_2", "Dist-3": "dist_3", "Dist-4": "dist_4"},
        [
            _Row("INet", "inet", (8.36, 18.92, 31.02)),
            _Row("KS", "ks", (10.84, 22.90, 36.51)),
            _Row("KG-Story (quoted, not run)", None, (18.73, 38.65, 57.22)),
            _Row("MCSM + RNN", "mcsm_rnn", (13.98, 34.01, 54.11)),
            _Row("Image + BART", "image_bart", (21.63, 46.23, 67.57)),
            _Row("MCSM + BART", "mcsm_bart", (34.95, 69.88, 88.74)),
            _Row("Gold", "gold", (47.76, 82.27, 95.05)),
        ],
    ),
    _Table(
        "Table 3: story quality",
        {"B-3": "bleu_3", "B-4": "bleu_4", "ROUGE-L": "rouge_l", "METEOR": "meteor", "CIDEr-D": "cider_d"},
        [
            _Row("INet", "inet", (23.5, 14.4, 29.7, 35.3, 9.5)),
            _Row("KS", "ks", (24.7, 15.0, 31.0, 35.0, 9.8)),
            _Row("Rand + RNN", "rand_rnn", (13.3, 6.1, 27.2, 31.1, 2.2)),
            _Row("Frequency + RNN", "frequency_rnn"),
            _Row("C_Attn + RNN", "c_attn_rnn", (20.7, 11.2, 29.7, 34.5, 7.8)),
            _Row("I2C + RNN", "i2c_rnn"),
            _Row("SSM + RNN", "ssm_rnn", (22.1, 12.0, 30.0, 35.4, 10.5)),
            _Row("MCSM + RNN", "mcsm_rnn", (23.1, 13.0, 30.7, 36.1, 11.0)),
            _Row("Image + BART", "image_bart"),
            _Row("MCSM + BART", "mcsm_bart"),
        ],
    ),
)


def markdown(scores: Mapping[str, Mapping[str, Any]]) -> str:
    """Returns the three tables for each system's scores. A system that no table knows gets a row in each."""
    first_scores = next(iter(scores.values()))
    introduction = f"{scope(first_scores)} The paper's figures are for 1,010 albums of full VIST."
    known_systems = {row.system for paper_table in _TABLES for row in paper_table.rows}
    added_rows = [_Row(label=system, system=system) for system in scores if system not in known_systems]
    tables = [_filled_table(paper_table, added_rows, scores) for paper_table in _TABLES]
    return "\n\n".join([introduction, *tables])


def _filled_table(paper_table: _Table, added_rows: list[_Row], scores: Mapping[str, Mapping[str, Any]]) -> str:
    our_headings = list(paper_table.columns)
    paper_headings = our_headings[: len(paper_table.rows[0].paper_values)]
    headings = ["system", *our_headings, f"paper: {' / '.join(paper_headings)}"]

    rows = []
    for row in paper_table.rows + added_rows:
        system_scores = {} if row.system is None else scores.get(row.system, {})
        our_cells = [cell(system_scores, metric) for metric in paper_table.columns.values()]
        paper_cell = " / ".join(str(value) for value in row.paper_values) or NO_VALUE
        rows.append([row.label, *our_cells, paper_cell])
    return table(paper_table.title, headings, rows)
