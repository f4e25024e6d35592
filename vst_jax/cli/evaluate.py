"""usage: vst evaluate --predictions FILE [--references FILE|VIST_DIR] [--photos DIR] [flags]

Scores stories out of 100, with 95% bootstrap intervals."""

import contextlib
import json
from typing import Any

from absl import flags

from vst_jax.cli.parsing import parse
from vst_jax.cli.shared_flags import ModelFlags, ScoringFlags, define_input, define_overwrite, required
from vst_jax.config import kinds
from vst_jax.errors import UserError
from vst_jax.storage import outputs


def main(argv: list[str]) -> None:
    """Runs `vst evaluate`."""
    values = flags.FlagValues()
    predictions = define_input(
        values,
        "predictions",
        "What `vst generate` wrote, {album_id: [story]}, {story_id: story}, or a Challenge file. Required.",
    )
    scoring = ScoringFlags(values)
    per_story = flags.DEFINE_string("per_story", None, "Also write each story's own scores, as JSON Lines.", values)
    overwrite = define_overwrite(values)
    model = ModelFlags(values, "A persona model's folder: also score the personas, by its classifiers and by a judge.")
    data = flags.DEFINE_string("data", None, "With --model, the prepared data that the judge learns from.", values)
    baseline = define_input(
        values, "baseline", "With --model, a persona-blind model's stories, in place of the references."
    )
    as_json = flags.DEFINE_bool("json", False, "Print one JSON object.", values)
    parse(values, argv, __doc__)
    prediction_file = required(predictions)
    if model.folder.value and not scoring.references.value:
        raise UserError("--model needs --references")
    if bool(model.folder.value) != bool(data.value) or (baseline.value and not model.folder.value):
        raise UserError("--model and --data go together, and --baseline needs both")

    from vst_jax.evaluation import layouts, protocols

    split = scoring.split.value
    stories = layouts.read(prediction_file, split, predicted=True)
    by_people = scoring.read_references()
    cases, missing = protocols.cases_of(stories, by_people, scoring.protocol.value)
    with outputs.text_file(per_story.value, overwrite.value) if per_story.value else contextlib.nullcontext() as write:
        measured = scoring.measure(cases)
        if write:
            write(layouts.write(measured.by_story(), "jsonl"))
    scores: dict[str, Any] = measured.summary() | {"missing": missing}
    if model.folder.value and data.value:
        from vst_jax.data.dataset import Prepared
        from vst_jax.papers.prabhumoye2019.scorer import PersonaScorer

        kinds.import_named(model.selector.value, model.writer.value)
        blind_stories = layouts.read(baseline.value, split) if baseline.value else None
        scorer = PersonaScorer(model.folder.value, Prepared.open(data.value))
        scores["personas"] = scorer(stories, by_people, blind_stories)

    if as_json.value:
        print(json.dumps(scores))
        return
    _print_scores(scores)
    if "personas" in scores:
        _print_persona_scores(scores["personas"])


def _print_scores(scores: dict[str, Any]) -> None:
    captions = f"; {scores['caption_photos']} of {scores['photos']} photos were captions" if "photos" in scores else ""
    grounded = (
        f"; grounding is of the {scores['stories_with_photos']} that have photos" if "grounding" in scores else ""
    )
    print(f"{scores['stories']} stories, {scores['protocol']} protocol{captions}{grounded}")
    for name, (low, high) in scores["intervals"].items():
        print(f"{name:<18}{scores[name]:7.2f}   {low:6.2f} to {high:6.2f}")
    if scores.get("meteor") is not None:
        print(f"{'meteor':<18}{scores['meteor']:7.2f}")


def _print_persona_scores(scores: dict[str, Any]) -> None:
    def cell(side: str, name: str) -> str:
        value = scores[side].get(name)
        return "–" if value is None else f"{value:.2f}"

    print(f"\n{scores['stories']} stories in personas, and persona-blind ones by {scores['baseline_is']}")
    print(f"{'':<12}{'model':>7}{'blind':>9}")
    for name in (*scores["names"], "mean", "judge", "rouge_l"):
        print(f"{name:<12}{cell('model', name):>7}{cell('baseline', name):>9}")
