"""usage: vst tell PHOTO...|FOLDER... [flags]

Tells one story, with a passage for each photo. Several folders get a story each."""

import contextlib
import json

from vst_jax.cli.flags import Flags
from vst_jax.errors import UserError, printable


def main(argv: list[str]) -> None:
    flags = Flags(argv, __doc__)
    flags.add("model", None, "A model folder, in place of the bundled model.")
    flags.add("persona", None, "The voice to tell it in, for a model that has voices.")
    flags.add("strength", None, "Of the voice, from 0 to 4; 1 unless the model says otherwise.", float)
    flags.add("include", [], "Words or phrases to work in, between commas. WORD@2 goes to the second photo.")
    flags.add("exclude", [], "Words or phrases to keep out of the story, between commas.")
    flags.add("seed", 0, "The same seed gives the same story.")
    flags.add("samples", 1, "How many stories to tell.")
    flags.add("json", False, "Print one JSON object a story.")
    flags.add("html", None, "Also write a page with the photos, the first story and its reasons.")
    flags.add_overwrite()
    flags.add_decoding()
    photos = flags.parse(takes_arguments=True)
    if not photos:
        raise UserError("tell needs photos, or a folder of them")

    from vst_jax.photos.albums import is_folder, list_album
    from vst_jax.storage import outputs

    # Before JAX is loaded, so that a wrong name is found at once.
    albums = list(map(list_album, photos)) if all(map(is_folder, photos)) else [list_album(photos)]
    if flags["html"] and len(albums) > 1:
        raise UserError(f"--html takes one album, and {len(albums)} folders were named")
    page = outputs.text_file(flags["html"], flags["overwrite"]) if flags["html"] else contextlib.nullcontext()
    with page as write_page:
        from vst_jax import report
        from vst_jax.storytelling.storyteller import Storyteller

        teller = Storyteller.load(flags["model"], **flags.decoding())
        options = {name: flags[name] for name in ("samples", "persona", "seed", "include", "exclude", "strength")}
        stories = [story for album in albums for story in teller.tell_samples(album, **options)]
        if write_page:
            write_page(report.story_page(stories[0]))
    for number, story in enumerate(stories):
        if flags["json"]:
            fields = ("photos", "sentences", "text", "tags", "concepts", "persona")
            print(json.dumps({name: getattr(story, name) for name in fields}))
            continue
        if number:
            print("-" * 40, end="\n\n")
        for photo, words, passage in zip(story.photos, story.concepts, story.sentences, strict=True):
            print(printable(f"{photo}  ({', '.join(words)})" if words else photo))
            print(f"    {printable(passage)}\n")
