"""`vst generate`, which tells a story for each story of a prepared split."""

import collections
import contextlib
import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from vst_jax import report
from vst_jax.backbones import weights
from vst_jax.concepts.occasions import Occasions
from vst_jax.config.settings import RandomSeed, parse_number
from vst_jax.data.dataset import Prepared
from vst_jax.data.photo_files import find_photos
from vst_jax.errors import UserError
from vst_jax.evaluation import layouts
from vst_jax.evaluation.layouts import Record
from vst_jax.parallel import hosts
from vst_jax.personas.table import NO_PERSONAS, Personas
from vst_jax.pipeline import Pipeline, Task
from vst_jax.storage import outputs
from vst_jax.storage.files import PathLike
from vst_jax.storytelling.ranking import Ranker
from vst_jax.types.examples import Example
from vst_jax.types.options import NO_PERSONA, Options

_GALLERY_ALBUMS = 200


@dataclasses.dataclass(frozen=True)
class _Row:
    """One story of the split, without its arrays."""

    record: Record  # The fields of its line that do not depend on what the model writes.
    persona: int  # The row of the writer's persona, if the writer has any.

    @property
    def key(self) -> str:
        """What decides the model's story. Several people told one for the same photos, and it need do so only once."""
        return repr((self.record["photos"], self.persona))


def generate(
    model: Pipeline, prepared: Prepared, split: str, seed: int = 0, persona: str | None = None
) -> list[Record]:
    """Returns a record of the model's story for each story of a split, in its order.

    Every host of a cluster calls this, tells its share, and gets all. The data gives features and tags, and the graph
    is the model's own, so the data may have another vocabulary. A model of the persona paper tells each story in the
    persona that is assigned to it, unless `persona` names one.
    """
    seed = parse_number(RandomSeed, seed, "the seed")
    examples = prepared.split(split)
    _check_features(model, prepared)
    rows = list(_rows(model, examples, persona))
    trained_on = sorted({row.record["album_id"] for row in rows} & set(model.folder.trained_albums))
    if trained_on and split != "train":
        raise UserError(
            f"{prepared.folder.parent}: the model was trained on {len(trained_on)} albums of this {split} split, such "
            f"as {trained_on[0]}, so their stories would be no fair test"
        )

    distinct = list({row.key: index for index, row in enumerate(rows)}.values())
    own_share = hosts.own_share(distinct)

    def tell_own_share() -> dict[str, Record]:
        stories = _tell(model, prepared, ((examples[index], rows[index].persona) for index in own_share), seed)
        progress = tqdm(stories, f"telling {split}", len(own_share), unit=" stories")
        return {rows[index].key: story for story, index in zip(progress, own_share, strict=True)}

    shares = map(json.loads, hosts.gather(json.dumps(hosts.together(tell_own_share))))
    stories = {key: story for share in shares for key, story in share.items()}
    return [row.record | stories[row.key] for row in rows]


def _check_features(model: Pipeline, prepared: Prepared) -> None:
    of_model = (model.folder.fingerprints.get("backbone"), model.folder.takes_photos, len(model.lexicon.photo_centre))
    of_data = (prepared.fingerprints.get("backbone"), prepared.takes_photos, len(prepared.lexicon.photo_centre))
    if of_model != of_data:
        raise UserError(
            f"{prepared.folder.parent}: its features were not made as the model's were; "
            "prepare it with the model's backbone, and with --features and --tags only if the model's data had them"
        )


def _rows(model: Pipeline, examples: Sequence[Example], persona: str | None) -> Iterator[_Row]:
    """Gives each story its persona. Those of a persona-blind model get one too, to be scored by."""
    parts = model.folder.parts
    writer_personas = model.writer.personas
    named_row = None if persona is None else writer_personas.row(persona)
    assigning = Personas.from_part(parts["personas"]) if "classifier" in parts else NO_PERSONAS
    for example in examples:
        record: Record = {
            "story_id": example.story_id,
            "album_id": example.album_id,
            "photos": example.photo_ids,
            "caption_photos": int(example.is_caption.sum()),
        }
        row = NO_PERSONA
        if named_row is not None:
            row = named_row
            record["persona"] = writer_personas.names[row]
        elif assigning.names:
            row = assigning.assigned(example.story_id)
            record["persona"] = assigning.names[row]
        yield _Row(record, row if writer_personas.names else NO_PERSONA)


def _tell(model: Pipeline, prepared: Prepared, examples: Iterator[tuple[Example, int]], seed: int) -> Iterator[Record]:
    """Yields what the model writes for each example, in the persona beside it."""
    lexicon = model.lexicon
    recipe = model.recipe
    # This maps the data's word ids to the model's. Its last entry is for -1.
    to_model = np.array([*(lexicon.ids.get(word, -1) for word in prepared.lexicon.words), -1], np.int32)
    to_model[np.isin(to_model, lexicon.forbidden_ids)] = -1
    features_are_siglips = weights.features_are_siglips(model.folder.fingerprints)
    occasions = Occasions.of(model.folder.parts)

    def task(example: Example, persona: int) -> Task:
        tags = to_model[example.window.tags[:, : recipe.data.tags]]
        window = lexicon.window(example.window.features, example.window.roles.tolist(), tags, recipe.data)
        options = Options(
            seed=window.derive_seed(seed),
            persona=persona,
            strength=recipe.decoding.strength,
            about=occasions.guess(window.features, recipe.occasion) if features_are_siglips else "",
        )
        return Task(window, options)

    ranker = Ranker(lexicon, recipe)
    tasks = (task(example, persona) for example, persona in examples)
    for drafts in model.run(tasks, placeholders=recipe.decoding.placeholders):
        best = ranker.rank(drafts, drafts.window.features if features_are_siglips else None)[0].passages
        yield {
            "sentences": best,
            "text": " ".join(best),
            "tags": lexicon.decode_rows(drafts.window.tags),
            "concepts": drafts.plan.concepts,
            "candidates": sorted(set(lexicon.decode(drafts.window.candidates.flat))),
        }


def generate_file(
    model: Pipeline,
    prepared: Prepared,
    split: str,
    out: PathLike,
    layout: str = "jsonl",
    seed: int = 0,
    persona: str | None = None,
    html: PathLike | None = None,
    photos: PathLike | None = None,
    overwrite: bool = False,
) -> None:
    """Writes the model's stories for a split to a file. Every host of a cluster calls this.

    Args:
        model: The model that tells them.
        prepared: The data.
        split: "train", "val" or "test".
        out: The file to write.
        layout: "jsonl", "album" or "challenge".
        seed: The same seed gives the same stories.
        persona: The one voice to tell every story in.
        html: A file for a gallery of the first albums, beside their references.
        photos: The folder below which the gallery's photos lie.
        overwrite: Also replace files that vst_jax did not write.
    """
    with contextlib.ExitStack() as stack:
        write = hosts.on_leader(lambda: stack.enter_context(outputs.text_file(out, overwrite)))
        write_page = hosts.on_leader(lambda: stack.enter_context(outputs.text_file(html, overwrite)) if html else None)
        files = hosts.on_leader(lambda: _photo_files(photos, prepared.split(split)) if photos else None)
        records = generate(model, prepared, split, seed, persona)
        if write:
            write(layouts.write(records, layout))
        if write_page:
            write_page(_gallery(records, prepared.split(split), files or {}))
        hosts.together(stack.close)


def _photo_files(folder: PathLike, examples: Sequence[Example]) -> dict[str, Path]:
    photo_ids = {photo for example in examples for photo in example.photo_ids}
    return find_photos(folder, photo_ids.__contains__)


def _gallery(records: list[Record], examples: Sequence[Example], files: dict[str, Path]) -> str:
    references = collections.defaultdict(list)
    for example in examples:
        references[example.album_id].append(" ".join(example.passages))
    albums = set(list(references)[:_GALLERY_ALBUMS])
    return report.gallery([record for record in records if record["album_id"] in albums], references, files)
