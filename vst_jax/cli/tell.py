"""usage: vst tell PHOTO...|FOLDER... [flags]

Tells one story, with a passage for each photo. Several folders get a story each."""

import contextlib
import json
from typing import TYPE_CHECKING

from absl import flags

from vst_jax.cli.parsing import parse
from vst_jax.cli.setting_flags import define_decoding
from vst_jax.cli.shared_flags import ModelFlags, define_overwrite
from vst_jax.errors import UserError, printable
from vst_jax.photos.albums import is_folder, list_album
from vst_jax.storage import outputs

if TYPE_CHECKING:
    from vst_jax import Story

_JSON_FIELDS = ("photos", "sentences", "text", "tags", "concepts", "persona", "title", "captions")


def main(argv: list[str]) -> None:
    """Runs `vst tell`."""
    values = flags.FlagValues()
    model = ModelFlags(values)
    about = flags.DEFINE_string("about", "", "What the photos cannot show: names, the place, the occasion.", values)
    persona = flags.DEFINE_string("persona", None, "The voice to tell it in, which `vst voices` lists.", values)
    strength = flags.DEFINE_float(
        "strength", None, "How strong the voice is, from 0 to 4; 1 unless the model says otherwise.", flag_values=values
    )
    include = flags.DEFINE_multi_string(
        "include", [], "Words or phrases to work in, between commas. WORD@2 goes to the second photo.", values
    )
    exclude = flags.DEFINE_multi_string("exclude", [], "Words or phrases to keep out, between commas.", values)
    seed = flags.DEFINE_integer("seed", 0, "The same seed gives the same story.", flag_values=values)
    samples = flags.DEFINE_integer("samples", 1, "How many stories to tell.", flag_values=values)
    as_json = flags.DEFINE_bool("json", False, "Print one JSON object for each story.", values)
    html = flags.DEFINE_string("html", None, "Also write a page with the photos, the first story and why.", values)
    overwrite = define_overwrite(values)
    decoding = define_decoding(values)
    photos = parse(values, argv, __doc__, takes_arguments=True)
    if not photos:
        raise UserError("tell needs photos, or a folder of them")

    # This comes before JAX is loaded, so that a wrong name is found at once.
    albums = [list_album(folder) for folder in photos] if all(map(is_folder, photos)) else [list_album(photos)]
    if html.value and len(albums) > 1:
        raise UserError(f"--html takes one album, and {len(albums)} folders were named")
    page = outputs.text_file(html.value, overwrite.value) if html.value else contextlib.nullcontext()
    with page as write_page:
        from vst_jax import Storyteller, report

        teller = Storyteller.load(
            model.folder.value, selector=model.selector.value, writer=model.writer.value, **decoding.overrides()
        )
        separator = ""
        for album in albums:
            stories = teller.tell_samples(
                album,
                samples.value,
                persona.value,
                seed.value,
                about=about.value,
                include=include.value,
                exclude=exclude.value,
                strength=strength.value,
            )
            if write_page:
                write_page(report.story_page(stories[0]))
            # Each album's stories are printed at once, so that a mistake in a later album does not lose them.
            for story in stories:
                print(_as_json(story) if as_json.value else separator + _as_text(story), flush=True)
                separator = "-" * 40 + "\n\n"


def _as_json(story: "Story") -> str:
    return json.dumps({name: getattr(story, name) for name in _JSON_FIELDS})


def _as_text(story: "Story") -> str:
    """Returns any title, and then each photo's name and planned words, with its passage below them."""
    lines = [f"{printable(story.title)}\n"] if story.title else []
    for photo, words, passage in zip(story.photos, story.concepts, story.sentences, strict=True):
        lines.append(printable(f"{photo}  ({', '.join(words)})" if words else photo))
        lines.append(f"    {printable(passage)}\n")
    return "\n".join(lines)
