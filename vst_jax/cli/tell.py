"""usage: vst tell PHOTO...|FOLDER... [flags]
       vst tell --keep STORY.json [--redo N,...] [flags]

Tells one story, with a passage for each photo. Several folders get a story each.
With --keep, it mends a story that --json printed."""

import contextlib
import json
from typing import TYPE_CHECKING, Any

from absl import flags

from vst_jax.cli.parsing import parse
from vst_jax.cli.setting_flags import define_decoding
from vst_jax.cli.shared_flags import ModelFlags, define_input, define_overwrite
from vst_jax.config import settings
from vst_jax.errors import UserError, printable
from vst_jax.photos.albums import is_folder, list_album
from vst_jax.storage import outputs
from vst_jax.storage.files import read_json

if TYPE_CHECKING:
    from vst_jax import Story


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
    keep = define_input(values, "keep", "A story that --json printed. It stays as it is, but for --redo.")
    redo = flags.DEFINE_list("redo", [], "The numbers of the photos whose passages --keep is to write again.", values)
    as_json = flags.DEFINE_bool("json", False, "Print one JSON object for each story.", values)
    html = flags.DEFINE_string("html", None, "Also write a page with the photos, the story and why.", values)
    plain = flags.DEFINE_bool("plain", False, "Leave the reasons out of the page and of the printed story.", values)
    overwrite = define_overwrite(values)
    decoding = define_decoding(values)
    photos = parse(values, argv, __doc__, takes_arguments=True)
    if not photos and not keep.value:
        raise UserError("tell needs photos, or a folder of them")
    if redo.value and not keep.value:
        raise UserError("--redo needs --keep, with a story that --json printed")
    if keep.value and samples.value != 1:
        raise UserError("--keep gives one story, and so takes no --samples")
    numbers: list[int] = settings.parse(list[int], redo.value, "--redo")
    saved = read_json(keep.value) if keep.value else {}

    # This comes before JAX is loaded, so that a wrong name is found at once.
    albums = [list_album(folder) for folder in photos] if all(map(is_folder, photos)) else [list_album(photos)]
    for flag in (html, keep):
        if flag.value and len(albums) > 1:
            raise UserError(f"--{flag.name} takes one album, and {len(albums)} folders were named")
    page = outputs.text_file(html.value, overwrite.value) if html.value else contextlib.nullcontext()
    with page as write_page:
        from vst_jax import Storyteller, report

        teller = Storyteller.load(
            model.folder.value, selector=model.selector.value, writer=model.writer.value, **decoding.overrides()
        )
        # A mended story keeps those of its options that are not given.
        keywords: dict[str, Any] = {
            flag.name: flag.value for flag in (about, include, exclude, strength) if flag.present
        }
        separator = ""
        for album in albums or [[]]:
            if keep.value:
                story = teller.reopen(saved, album or None, keep.value)
                stories = [teller.retell(story, persona.value, seed.value, redo=numbers, **keywords)]
            else:
                stories = teller.tell_samples(album, samples.value, persona.value, seed.value, **keywords)
            if write_page:
                write_page(report.story_page(stories[0], stories[1:], plain.value))
            # Each album's stories are printed at once, so that a mistake in a later album does not lose them.
            for story in stories:
                print(
                    json.dumps(story.to_dict()) if as_json.value else separator + _as_text(story, plain.value),
                    flush=True,
                )
                separator = "-" * 40 + "\n\n"


def _as_text(story: "Story", plain: bool) -> str:
    """Returns any title, and then each photo's name and planned words, with its passage below them.

    The plain form has the title and the passages alone.
    """
    lines = [f"{printable(story.title)}\n"] if story.title else []
    if plain:
        return "\n".join([*lines, *map(printable, story.sentences), ""])
    for photo, words, passage in zip(story.photos, story.concepts, story.sentences, strict=True):
        lines.append(printable(f"{photo}  ({', '.join(words)})" if words else photo))
        lines.append(f"    {printable(passage)}\n")
    return "\n".join(lines)
