"""usage: vst tell PHOTO...|FOLDER [flags]

Tells one story, with a passage for each photo."""

import json

from vst_jax.cli.flags import Flags
from vst_jax.errors import UserError


def main(argv: list[str]) -> None:
    flags = Flags(argv, __doc__)
    flags.add("model", None, "A model folder, in place of the bundled model.")
    flags.add("persona", None, "The voice to tell it in, for a model that has voices.")
    flags.add("seed", 0, "The same seed gives the same story.")
    flags.add("samples", 1, "How many stories to tell.")
    flags.add("json", False, "Print one JSON object a story.")
    flags.add_decoding()
    photos = flags.parse(takes_arguments=True)
    if not photos:
        raise UserError("tell needs photos, or a folder of them")

    from vst_jax.storyteller import Storyteller

    teller = Storyteller.load(flags["model"], **flags.decoding())
    for number, story in enumerate(teller.tell_samples(photos, flags["samples"], flags["persona"], flags["seed"])):
        if flags["json"]:
            fields = ("photos", "sentences", "text", "tags", "concepts", "persona")
            print(json.dumps({name: getattr(story, name) for name in fields}))
            continue
        if number:
            print("-" * 40, end="\n\n")
        for photo, words, passage in zip(story.photos, story.concepts, story.sentences, strict=True):
            print(f"{photo}  ({', '.join(words)})" if words else photo, f"    {passage}\n", sep="\n")
