"""Formats scores as the Markdown that both papers' tables are made of."""

from collections.abc import Mapping, Sequence
from typing import Any

NO_VALUE = "–"


def cell(scores: Mapping[str, Any], metric: str) -> str:
    """Returns a metric's value with its interval, if it has one, or a dash if it was not measured."""
    value = scores.get(metric)
    if value is None:
        return NO_VALUE
    interval = scores["intervals"].get(metric)
    if not interval:
        return f"{value:.1f}"
    low, high = interval
    return f"{value:.1f} ({low:.1f}–{high:.1f})"


def table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Returns a table under its title in bold."""
    rule = ["---"] * len(headings)
    lines = [f"| {' | '.join(row)} |" for row in (headings, rule, *rows)]
    return f"**{title}.**\n\n" + "\n".join(lines)


def scope(scores: Mapping[str, Any]) -> str:
    """Returns the sentences that say what the scores were measured on."""
    counts = f"{scores['stories']} albums; {scores['caption_photos']} of their {scores['photos']} photos were captions."
    return f"{counts} In brackets, 95% bootstrap intervals."
