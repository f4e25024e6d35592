"""Tests systems against a baseline on the same stories, with the paired bootstrap (Koehn 2004)."""

import logging
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vst_jax.errors import UserError
from vst_jax.evaluation.matching import Case
from vst_jax.evaluation.metrics import Metric, mean, middle_95
from vst_jax.evaluation.protocols import Measured

Cases = dict[str, Case]


def shared_cases(systems: Mapping[str, Sequence[Cases]]) -> dict[str, list[Cases]]:
    """Returns each run of each system with only the albums that all have, in one order."""
    runs = [run for own in systems.values() for run in own]
    keys = sorted(set(runs[0]).intersection(*runs))
    if not keys:
        raise UserError("the files have no album in common")
    if left_out := len(set().union(*runs)) - len(keys):
        logging.getLogger(__name__).warning("%d albums are left out, since some file has no story for them.", left_out)
    return {name: [{key: run[key] for key in keys} for run in own] for name, own in systems.items()}


def compare(systems: Mapping[str, Sequence[Measured]]) -> dict[str, dict[str, dict[str, Any]]]:
    """Returns, for each metric that all runs have, each system's mean and how it differs from the first system's.

    A system's runs differ in their seeds. Its `sd` is over those, and is None for one run. The `interval` and the
    two-sided `p` of a `difference` come from resampling the stories alike for every run, so the seeds count as fixed.
    """
    tables = {name: list(map(_metrics_of, runs)) for name, runs in systems.items()}
    all_tables = [table for own in tables.values() for table in own]
    names = [name for name in all_tables[0] if all(name in table for table in all_tables)]
    return {name: _compare({system: [run[name] for run in runs] for system, runs in tables.items()}) for name in names}


def _metrics_of(run: Measured) -> dict[str, Metric]:
    """Returns a run's metrics, with METEOR as a mean over stories, since its score for a corpus cannot be resampled."""
    if not run.story_meteors:
        return run.metrics
    return run.metrics | {"story_meteor": mean(score / 100 for score in run.story_meteors)}


def _compare(systems: dict[str, list[Metric]]) -> dict[str, dict[str, Any]]:
    draws = {name: np.mean([run.resampled() for run in runs], axis=0) for name, runs in systems.items()}
    baseline = next(iter(systems))
    results: dict[str, dict[str, Any]] = {}
    for name, runs in systems.items():
        values = [run.value() for run in runs]
        results[name] = {"mean": statistics.fmean(values), "sd": statistics.stdev(values) if len(runs) > 1 else None}
        if name != baseline:
            differences = draws[name] - draws[baseline]
            rarer_side = min(np.count_nonzero(differences <= 0), np.count_nonzero(differences >= 0))
            results[name] |= {
                "difference": results[name]["mean"] - results[baseline]["mean"],
                "interval": middle_95(differences),
                "p": min(1.0, 2 * (int(rarer_side) + 1) / (len(differences) + 1)),
            }
    return results
