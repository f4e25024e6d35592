"""usage: vst evaluate --predictions FILE --references FILE|VIST_DIR [flags]

Scores stories out of 100, with 95% bootstrap intervals."""

import json

from vst_jax.cli.flags import Flags
from vst_jax.config import PROTOCOLS, SPLITS
from vst_jax.errors import UserError


def main(argv: list[str]) -> None:
    flags = Flags(argv, __doc__)
    flags.require(
        "predictions", "What `vst generate` wrote, {album_id: [story]}, {story_id: story}, or a Challenge file."
    )
    flags.require("references", "A file in one of those layouts, your own stories, or VIST's folder or file.")
    flags.choice("split", SPLITS[::-1], "The split of VIST's folder.")
    flags.choice("protocol", PROTOCOLS, "One story an album, as in the papers, or one a photo sequence.")
    flags.add("meteor", True, "--nometeor leaves out METEOR, the slowest by far.")
    flags.add("model", None, "A persona model's folder: also score the personas, by its classifiers and by a judge.")
    flags.add("data", None, "With --model, the prepared data whose utterances the judge learns from.")
    flags.add("baseline", None, "With --model, a persona-blind model's stories, in place of the references.")
    flags.add("json", False, "Print one JSON object.")
    flags.parse()
    if bool(flags["model"]) != bool(flags["data"]) or (flags["baseline"] and not flags["model"]):
        raise UserError("--model and --data go together, and --baseline needs both")

    from vst_jax.evaluation import layouts, protocols

    told = layouts.read(flags["predictions"], flags["split"], predicted=True)
    references = layouts.read(flags["references"], flags["split"])
    scores = protocols.evaluate(told, references, flags["protocol"], flags["meteor"])
    if flags["model"]:
        from vst_jax.data.dataset import Prepared
        from vst_jax.papers.prabhumoye2019.scorer import PersonaScorer

        baseline = flags["baseline"] and layouts.read(flags["baseline"], flags["split"])
        scores["personas"] = PersonaScorer(flags["model"], Prepared.open(flags["data"]))(told, references, baseline)
    if flags["json"]:
        print(json.dumps(scores))
        return
    captions = f"; {scores['caption_photos']} of {scores['photos']} photos were captions" if "photos" in scores else ""
    print(f"{scores['stories']} stories, {scores['protocol']} protocol{captions}")
    for name, (low, high) in scores["intervals"].items():
        print(f"{name:<12}{scores[name]:7.2f}   {low:6.2f} to {high:6.2f}")
    if scores.get("meteor") is not None:
        print(f"{'meteor':<12}{scores['meteor']:7.2f}")
    if personas := scores.get("personas"):
        print(f"\n{personas['stories']} stories in personas, and persona-blind ones by {personas['baseline_is']}")
        print(f"{'':<12}{'model':>7}{'blind':>9}")
        for name in (*personas["names"], "mean", "judge", "rouge_l"):
            figures = (personas[side].get(name) for side in ("model", "baseline"))
            ours, blind = ("–" if figure is None else f"{figure:.2f}" for figure in figures)
            print(f"{name:<12}{ours:>7}{blind:>9}")
