"""Reads Image-Chat's official files: dialogues whose every turn is written in one of 215 personality traits."""

import collections
import dataclasses
import re
from pathlib import Path

from vst_jax.errors import UserError
from vst_jax.personas.table import plain_name
from vst_jax.storage.files import PathLike, as_id, read_json
from vst_jax.text.prose import cleaned

FILES = {"train": "train.json", "val": "valid.json", "test": "test.json"}
_LEFT = re.compile(r"\[(DISCONNECT|TIMEOUT|RETURNED)\]")  # What the collecting tool wrote when a worker went away.
_STRAY = "crude"  # In the dialogues, and not among the 215.


@dataclasses.dataclass(frozen=True)
class Utterance:
    image: str
    trait: str  # By its plain name.
    text: str


def _turns(path: Path) -> list[Utterance]:
    dialogues, turns = read_json(path), []
    if not isinstance(dialogues, list):
        raise UserError(f"{path}: is not a list of dialogues, so it is not an Image-Chat file")
    for number, dialogue in enumerate(dialogues, 1):
        rows = dialogue.get("dialog") if isinstance(dialogue, dict) else None
        if not isinstance(rows, list) or not all(
            isinstance(row, list) and list(map(type, row)) == [str, str] for row in rows
        ):
            raise UserError(f"{path}: dialogue {number} has no dialog of [trait, text] pairs")
        image = as_id(dialogue.get("image_hash", number))
        turns += [Utterance(image, plain_name(trait), cleaned(text, path)) for trait, text in rows]
    return turns


def _listed_traits(path: Path) -> set[str]:
    """The list is either flat, or grouped as positive, neutral and negative."""
    content = read_json(path)
    groups = list(content.values()) if isinstance(content, dict) else [content]
    if not all(isinstance(group, list) and all(isinstance(name, str) for name in group) for group in groups):
        raise UserError(f"{path}: is not a list of traits")
    return {plain_name(name) for group in groups for name in group}


def read(root: PathLike) -> tuple[dict[str, list[Utterance]], dict[str, dict[str, int]]]:
    """The usable utterances of each split that is there, and a count of what there was.

    `personalities.json` is optional, since the official archive comes without it.
    """
    paths = {split: Path(root, name) for split, name in FILES.items()}
    turns = {split: _turns(path) for split, path in paths.items() if split == "train" or path.exists()}
    traits = {turn.trait for turn in turns["train"] if turn.text and not _LEFT.search(turn.text)} - {_STRAY}
    if (listed := Path(root, "personalities.json")).exists():
        traits &= _listed_traits(listed)
    kept, report = collections.defaultdict(list), {}
    for split, rows in turns.items():
        said = [turn for turn in rows if turn.text and not _LEFT.search(turn.text)]
        kept[split] = [turn for turn in said if turn.trait in traits]
        report[split] = {
            "utterances": len(kept[split]),
            "unfinished": len(rows) - len(said),
            "unknown_trait": len(said) - len(kept[split]),
        }
    if not kept["train"]:
        raise UserError(f"{paths['train']}: holds no utterance of a known trait")
    return dict(kept), report
