"""usage: vst tell PHOTO...|FOLDER... [flags]
       vst tell --keep STORY.json [--redo N,...] [flags]
       vst tell --each ROOT|MANIFEST --out FILE.jsonl [flags]

Tells one story, with a passage for each photo. Of a folder it picks the best photos, and several get a story each.
With --keep, it mends a story that --json printed. With --each, it tells many albums into one file."""

import contextlib
import json
from typing import TYPE_CHECKING, Any

from absl import flags
from tqdm import tqdm

from vst_jax.cli.parsing import parse
from vst_jax.cli.setting_flags import define_decoding
from vst_jax.cli.shared_flags import ModelFlags, define_input, define_overwrite, required
from vst_jax.config import settings
from vst_jax.errors import UserError, printable
from vst_jax.photos.albums import is_folder, list_album
from vst_jax.photos.manifest import list_entries
from vst_jax.storage import outputs, result_lines
from vst_jax.storage.files import read_json

if TYPE_CHECKING:
    from vst_jax import Story, Storyteller

_NEEDS = {"redo": "keep", "out": "each"}
_CANNOT_TAKE = {"keep": ("samples", "pick"), "each": ("keep", "samples", "html", "plain")}


class _Flags:
    """The parsed command line."""

    def __init__(self, argv: list[str]) -> None:
        values = flags.FlagValues()
        self._model = ModelFlags(values)
        pick = flags.DEFINE_integer("pick", None, "How many of a folder's photos to tell.", flag_values=values)
        about = flags.DEFINE_string("about", "", "What the photos cannot show: names, the place, the occasion.", values)
        self.persona = flags.DEFINE_string("persona", None, "The voice, as `vst voices` lists them.", values)
        strength = flags.DEFINE_float(
            "strength", None, "How strong the voice is, from 0 to 4. It is mostly 1.", flag_values=values
        )
        include = flags.DEFINE_multi_string(
            "include", [], "Words or phrases to work in, between commas. WORD@2 goes to the second photo.", values
        )
        exclude = flags.DEFINE_multi_string("exclude", [], "Words or phrases to keep out, between commas.", values)
        self.seed = flags.DEFINE_integer("seed", 0, "The same seed gives the same story.", flag_values=values)
        self.samples = flags.DEFINE_integer("samples", 1, "How many stories to tell.", flag_values=values)
        self.keep = define_input(values, "keep", "A story that --json printed. It stays as it is, but for --redo.")
        self.redo = flags.DEFINE_list("redo", [], "The numbers of the passages that --keep is to write again.", values)
        self.each = define_input(values, "each", "A folder of albums' folders, or a manifest of albums in JSON Lines.")
        self.out = flags.DEFINE_string("out", None, "The file that --each adds its stories to.", values)
        self.json = flags.DEFINE_bool("json", False, "Print one JSON object for each story.", values)
        self.html = flags.DEFINE_string("html", None, "Also write a page with the photos, the story and why.", values)
        self.plain = flags.DEFINE_bool("plain", False, "Leave the reasons out of the page and the text.", values)
        self.overwrite = define_overwrite(values)
        self._decoding = define_decoding(values)
        self.photos = parse(values, argv, __doc__, takes_arguments=True)

        given = {name for name in values if values[name].present}
        for name in sorted(given):
            if name in _NEEDS and _NEEDS[name] not in given:
                raise UserError(f"--{name} needs --{_NEEDS[name]}")
            for other in given.intersection(_CANNOT_TAKE.get(name, ())):
                raise UserError(f"--{name} takes no --{other}")
        # Only those that are given are passed on, since a mended story keeps its own.
        holders = (pick, about, include, exclude, strength)
        self.keywords: dict[str, Any] = {flag.name: flag.value for flag in holders if flag.present}

    def storyteller(self) -> "Storyteller":
        """Loads JAX and the model: on all of this host's devices for many albums, and else on one."""
        return self._model.storyteller(self._decoding.overrides(), on_all_devices=bool(self.each.value))


def main(argv: list[str]) -> None:
    """Runs `vst tell`. Its inputs are checked before JAX is loaded, so that a wrong name is found at once."""
    given = _Flags(argv)
    if given.each.value:
        _tell_each(given)
    else:
        _tell_and_print(given)


def _tell_and_print(given: _Flags) -> None:
    photos = given.photos
    keep = given.keep.value
    if not photos and not keep:
        raise UserError("tell needs photos, or a folder of them")
    redo: list[int] = settings.parse(list[int], given.redo.value, "--redo")
    saved = read_json(keep) if keep else {}
    albums = [list_album(folder) for folder in photos] if all(map(is_folder, photos)) else [list_album(photos)]
    for flag in (given.html, given.keep):
        if flag.value and len(albums) > 1:
            raise UserError(f"--{flag.name} takes one album, and {len(albums)} folders were named")

    html = given.html.value
    with outputs.text_file(html, given.overwrite.value) if html else contextlib.nullcontext() as write_page:
        from vst_jax import report

        teller = given.storyteller()
        persona = given.persona.value
        separator = ""
        for album in albums or [[]]:
            if keep:
                story = teller.reopen(saved, album or None, keep)
                stories = [teller.retell(story, persona, given.seed.value, redo=redo, **given.keywords)]
            else:
                stories = teller.tell_samples(album, given.samples.value, persona, given.seed.value, **given.keywords)
            if write_page:
                write_page(report.story_page(stories[0], stories[1:], given.plain.value))
            # Each album's stories are printed at once, so that a mistake in a later album does not lose them.
            for story in stories:
                as_text = separator + _as_text(story, given.plain.value)
                print(json.dumps(story.to_dict()) if given.json.value else as_text, flush=True)
                separator = "-" * 40 + "\n\n"


def _tell_each(given: _Flags) -> None:
    if given.photos:
        raise UserError(f"--each names all the albums, so {given.photos[0]} has no place")
    out = required(given.out)
    entries = list_entries(required(given.each))
    teller = given.storyteller()
    persona = given.persona.value
    seed = given.seed.value
    # A wrong flag is refused before --overwrite empties the file.
    list(teller.tell_each([], persona, seed, **given.keywords))
    failures = []
    with result_lines.continued(out, "sentences", given.overwrite.value) as lines:
        to_tell = [entry for entry in entries if entry.id not in lines.done]
        done = len(entries) - len(to_tell)
        results = teller.tell_each(to_tell, persona, seed, **given.keywords)
        for entry, result in tqdm(results, "telling", len(entries), initial=done, unit=" albums"):
            if isinstance(result, UserError):
                failures.append(f"{entry.id}: {result}")
                lines.add(entry.id, {"error": str(result)})
            else:
                lines.add(entry.id, result.to_dict())
    if failures:
        raise UserError(f"{out}: {len(failures)} of {len(entries)} albums have no story; the first is {failures[0]}")


def _as_text(story: "Story", plain: bool) -> str:
    """Returns any title, and then each photo's name and planned words, with its passage below them.

    The plain form has only the title, the chapters' titles and the passages.
    """
    lines = [f"{printable(story.title)}\n"] if story.title else []
    rows = zip(story.headings, story.photos, story.concepts, story.sentences, strict=True)
    for heading, photo, words, passage in rows:
        if heading:
            gap = "\n" if lines and not lines[-1].endswith("\n") else ""
            lines.append(f"{gap}{printable(heading)}\n")
        if plain:
            lines.append(printable(passage))
        else:
            lines.append(printable(f"{photo}  ({', '.join(words)})" if words else photo))
            lines.append(f"    {printable(passage)}\n")
    return "\n".join([*lines, ""] if plain else lines)
