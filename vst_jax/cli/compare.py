"""usage: vst compare BASELINE OTHER... [--references FILE|VIST_DIR] [--photos DIR] [flags]
       vst compare BASELINE OTHER... --study DIR --photos DIR [flags]

Tests each system against the first, on the albums that all have. A system is a file of predictions, or the files of
several seeds between commas, with or without NAME= before them.
With --study, it writes a page on which people compare the stories, and then tallies the answers in that folder."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

from vst_jax.cli.parsing import parse
from vst_jax.cli.shared_flags import ScoringFlags, define_overwrite, required
from vst_jax.errors import UserError, printable
from vst_jax.storage import outputs

if TYPE_CHECKING:
    from vst_jax.evaluation.comparison import Cases


def main(argv: list[str]) -> None:
    """Runs `vst compare`."""
    values = flags.FlagValues()
    scoring = ScoringFlags(values)
    study = flags.DEFINE_string("study", None, "The folder of a blind reading: its page, and then its answers.", values)
    as_json = flags.DEFINE_bool("json", False, "Print one JSON object.", values)
    overwrite = define_overwrite(values)
    arguments = parse(values, argv, __doc__, takes_arguments=True)
    files = dict(map(_system, arguments))
    if len(files) < max(len(arguments), 2):
        raise UserError("compare takes two or more systems, each with a name of its own")

    from vst_jax.evaluation import comparison, layouts, protocols

    references = scoring.read_references()

    def cases_in(file: str) -> "Cases":
        stories = layouts.read(file, scoring.split.value, predicted=True)
        try:
            return protocols.cases_of(stories, references, scoring.protocol.value)[0]
        except UserError as error:
            raise UserError(f"{file}: {str(error).removeprefix('--predictions: ')}") from error

    systems = comparison.shared_cases({name: list(map(cases_in, own)) for name, own in files.items()})
    if study.value:
        first_runs = {name: runs[0] for name, runs in systems.items()}
        results = _study(first_runs, required(scoring.photos), Path(study.value), overwrite.value)
        text = _study_text(results, Path(study.value), baseline=next(iter(systems)))
    else:
        measured = {name: list(map(scoring.measure, runs)) for name, runs in systems.items()}
        results = comparison.compare(measured)
        text = _comparison_text(results, story_count=len(next(iter(systems.values()))[0]))
    print(json.dumps(results) if as_json.value else text)


def _system(argument: str) -> tuple[str, list[str]]:
    """Returns a system's name and files. A file's own name may have a comma or an equals sign in it."""
    if Path(argument).is_file():
        return argument, [argument]
    name, is_named, files = argument.partition("=")
    if not is_named or Path(argument.partition(",")[0]).is_file():
        return argument, argument.split(",")
    return name, [files] if Path(files).is_file() else files.split(",")


def _comparison_text(results: dict[str, Any], story_count: int) -> str:
    lines = [f"{story_count} stories. Each difference is from the first system, with its 95% interval."]
    for metric, systems in results.items():
        lines.append(f"\n{metric}")
        width = max(map(len, systems))
        for name, result in systems.items():
            spread = "" if result["sd"] is None else f" ± {result['sd']:.2f}"
            line = f"  {printable(name):<{width}} {result['mean']:7.2f}{spread:<8}"
            if "p" in result:
                low, high = result["interval"]
                line += f" {result['difference']:+7.2f}  ({low:+.2f} to {high:+.2f})  p = {result['p']:.3f}"
            lines.append(line.rstrip())
    return "\n".join(lines)


def _study(systems: dict[str, "Cases"], photos: str, folder: Path, overwrite: bool) -> dict[str, Any]:
    """Returns the tally of a study's answers or, while it has none, writes its page."""
    from vst_jax.evaluation.study import Study
    from vst_jax.report.study_page import study_page

    study = Study.of_cases(systems, photos)
    answers = sorted(folder.glob("answers*.json"))
    if not answers:
        with outputs.text_file(folder / "study.html", overwrite) as write:
            write(study_page(study))
    return study.tally(answers)


def _study_text(results: dict[str, Any], folder: Path, baseline: str) -> str:
    if not results:
        return printable(
            f"Send {folder / 'study.html'} to the readers. Put their answers beside it, and run this again."
        )
    lines = []
    for system, criteria in results.items():
        lines.append(printable(f"{system} against {baseline}, in % of the answers"))
        lines.append(f"{'':<18}albums   wins   ties losses  preferred (95% interval)  sign test  kappa")
        for criterion, row in criteria.items():
            shares = "".join(f"{row[name]:7.1f}" for name in ("wins", "ties", "losses"))
            preferred = "{:5.1f} ({:.1f} to {:.1f})".format(row["preferred"], *row["interval"])
            kappa = "–" if row["kappa"] is None else f"{row['kappa']:.2f}"
            lines.append(f"  {criterion:<16}{row['albums']:6}{shares}  {preferred:<26}p = {row['p']:.3f}  {kappa:>5}")
    return "\n".join(lines)
