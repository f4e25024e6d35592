"""usage: vst evaluate --predictions FILE --references FILE|VIST_DIR [flags]

Scores stories out of 100, with 95% bootstrap intervals."""

import json
from typing import Any

from absl import flags

from vst_jax.cli.parsing import parse
from vst_jax.cli.shared_flags import ModelFlags, define_input, required
from vst_jax.config import SPLITS, kinds
from vst_jax.errors import UserError


def main(argv: list[str]) -> None:
    """Runs `vst evaluate`."""
    values = flags.FlagValues()
    predictions = define_input(
        values,
        "predictions",
        "What `vst generate` wrote, {album_id: [story]}, {story_id: story}, or a Challenge file. Required.",
    )
    references = define_input(
        values, "references", "A file in one of those layouts, your own stories, or VIST's folder or file. Required."
    )
    split = flags.DEFINE_enum("split", "test", SPLITS, "The split of VIST's folder.", values)
    protocol = flags.DEFINE_enum(
        "protocol",
        "album",
        ["album", "challenge"],
        "One story for each album, as in the papers, or one for each sequence of photos.",
        values,
    )
    meteor = flags.DEFINE_bool("meteor", True, "--nometeor leaves out METEOR, the slowest by far.", values)
    model = ModelFlags(values, "A persona model's folder: also score the personas, by its classifiers and by a judge.")
    data = flags.DEFINE_string("data", None, "With --model, the prepared data that the judge learns from.", values)
    baseline = define_input(
        values, "baseline", "With --model, a persona-blind model's stories, in place of the references."
    )
    as_json = flags.DEFINE_bool("json", False, "Print one JSON object.", values)
    parse(values, argv, __doc__)
    prediction_file = required(predictions)
    reference_file = required(references)
    if bool(model.folder.value) != bool(data.value) or (baseline.value and not model.folder.value):
        raise UserError("--model and --data go together, and --baseline needs both")

    from vst_jax.evaluation import layouts, protocols

    stories = layouts.read(prediction_file, split.value, predicted=True)
    by_people = layouts.read(reference_file, split.value)
    scores = protocols.evaluate(stories, by_people, protocol.value, meteor.value)
    if model.folder.value and data.value:
        from vst_jax.data.dataset import Prepared
        from vst_jax.papers.prabhumoye2019.scorer import PersonaScorer

        kinds.import_named(model.selector.value, model.writer.value)
        blind_stories = layouts.read(baseline.value, split.value) if baseline.value else None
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
    print(f"{scores['stories']} stories, {scores['protocol']} protocol{captions}")
    for name, (low, high) in scores["intervals"].items():
        print(f"{name:<12}{scores[name]:7.2f}   {low:6.2f} to {high:6.2f}")
    if scores.get("meteor") is not None:
        print(f"{'meteor':<12}{scores['meteor']:7.2f}")


def _print_persona_scores(scores: dict[str, Any]) -> None:
    def cell(side: str, name: str) -> str:
        value = scores[side].get(name)
        return "–" if value is None else f"{value:.2f}"

    print(f"\n{scores['stories']} stories in personas, and persona-blind ones by {scores['baseline_is']}")
    print(f"{'':<12}{'model':>7}{'blind':>9}")
    for name in (*scores["names"], "mean", "judge", "rouge_l"):
        print(f"{name:<12}{cell('model', name):>7}{cell('baseline', name):>9}")
