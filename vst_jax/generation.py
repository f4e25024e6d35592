"""`vst generate`: a story for each story of a prepared split."""

import collections
import contextlib
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from vst_jax import report
from vst_jax.data import batches
from vst_jax.data.batches import Example
from vst_jax.data.dataset import Prepared
from vst_jax.data.photo_files import find_photos
from vst_jax.errors import UserError
from vst_jax.evaluation import layouts
from vst_jax.evaluation.layouts import Record
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import Batch
from vst_jax.personas.table import Personas
from vst_jax.pipeline import Pipeline
from vst_jax.storage import outputs
from vst_jax.storage.files import PathLike

_GALLERY = 200  # Albums.


def generate(
    model: Pipeline, prepared: Prepared, split: str, seed: int = 0, persona: str | None = None
) -> Iterator[Record]:
    """Every host of a cluster tells its share, and gets all, in the order of the split.

    The data gives features and tags; the graph is the model's own, so the data may have another vocabulary. A model of
    the persona paper tells each story in the persona that is assigned to it, unless `persona` names one.
    """
    examples, recipe = prepared.split(split), model.model.recipe
    ours = (model.model.fingerprints.get("backbone"), model.model.takes_photos, len(model.lexicon.photo_centre))
    if ours != (prepared.fingerprints.get("backbone"), prepared.takes_photos, len(prepared.lexicon.photo_centre)):
        raise UserError(
            f"{prepared.folder.parent}: its features were not made as the model's were; "
            "prepare it with the model's backbone, and with --features and --tags only if the model's data had them"
        )
    fields = ("story_id", "album_id", "photo_ids", "is_caption")
    stories = [{name: example[name] for name in fields} for example in examples]
    seen = sorted({story["album_id"] for story in stories} & set(model.model.trained_albums))
    if seen and split != "train":
        raise UserError(
            f"{prepared.folder.parent}: the model was trained on {len(seen)} albums of this {split} split, such as "
            f"{seen[0]}, so their stories would be no fair test"
        )

    voices, names = _voices(model, [story["story_id"] for story in stories], persona)
    # Several people told a story for the same photos; the model need tell it only once in each persona.
    keys = [
        repr((story["photo_ids"], voice if model.writer.personas.names else None))
        for story, voice in zip(stories, voices.tolist(), strict=True)
    ]
    first = list({key: index for index, key in enumerate(keys)}.values())
    to_model = np.array([*(model.lexicon.ids.get(word, -1) for word in prepared.lexicon.words), -1], np.int32)
    to_model[np.isin(to_model, model.lexicon.unsaid)] = -1
    own, size = hosts.own_share(first), model.batch_size

    def read(start: int) -> Batch:
        batch = batches.collate([examples[index] for index in own[start : start + size]])
        tags = to_model[batch["tags"]][..., : recipe.data.tags]
        return batch | {"tags": tags, "persona": voices[own[start : start + size]]}

    def tell() -> dict[str, Record]:
        drafts = itertools.chain.from_iterable(model.run(map(read, range(0, len(own), size)), seed, readable=False))
        return {
            keys[index]: {
                "sentences": draft.samples[0],
                "text": " ".join(draft.samples[0]),
                "tags": draft.tags,
                "concepts": draft.plan.concepts,
                "candidates": sorted({word for words in draft.candidates for word in words}),
            }
            for draft, index in zip(tqdm(drafts, f"telling {split}", len(own), unit=" stories"), own, strict=True)
        }

    shares = map(json.loads, hosts.gather(json.dumps(hosts.together(tell))))
    told = {key: record for share in shares for key, record in share.items()}
    return (
        {
            "story_id": story["story_id"],
            "album_id": story["album_id"],
            "photos": list(filter(None, story["photo_ids"])),
            "caption_photos": int(story["is_caption"].sum()),
        }
        | ({"persona": names[voice]} if voice >= 0 else {})
        | told[key]
        for story, key, voice in zip(stories, keys, voices, strict=True)
    )


def _voices(model: Pipeline, story_ids: list[str], persona: str | None) -> tuple[np.ndarray, list[str]]:
    """Each story's persona, or -1, and their names. A persona-blind model's stories get one too, to be scored by."""
    if persona is not None:
        return np.full(len(story_ids), model.writer.personas.row(persona), np.int32), model.writer.personas.names
    if "classifier" not in model.model.parts:
        return np.full(len(story_ids), -1, np.int32), []
    personas = Personas.from_part(model.model.parts["personas"])
    return personas.assigned(story_ids), personas.names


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
    """`html` gets a gallery of the first albums beside their references, with those photos that are below `photos`."""
    with contextlib.ExitStack() as stack:
        write = hosts.on_leader(lambda: stack.enter_context(outputs.text_file(out, overwrite)))
        write_page = hosts.on_leader(lambda: stack.enter_context(outputs.text_file(html, overwrite)) if html else None)
        wanted = {photo for example in prepared.split(split) for photo in example["photo_ids"]} if photos else set()
        files = hosts.on_leader(lambda: find_photos(photos, wanted.__contains__) if photos else None)
        records = list(generate(model, prepared, split, seed, persona))
        if write:
            write(layouts.write(records, layout))
        if write_page:
            write_page(_gallery(records, prepared.split(split), files or {}))
        hosts.together(stack.close)


def _gallery(records: list[Record], examples: Sequence[Example], files: dict[str, Path]) -> str:
    references = collections.defaultdict(list)
    for example in examples:
        references[example["album_id"]].append(" ".join(example["passages"]))
    shown = set(list(references)[:_GALLERY])
    return report.gallery([record for record in records if record["album_id"] in shown], references, files)
