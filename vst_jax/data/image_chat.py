"""Reads Image-Chat's official files: dialogues whose every turn is written in one of 215 personality traits."""

import re
from pathlib import Path

from vst_jax.errors import UserError
from vst_jax.personas.table import plain_name
from vst_jax.storage.files import PathLike, as_id, read_json
from vst_jax.text.prose import cleaned
from vst_jax.types.examples import Utterance

FILES = {"train": "train.json", "val": "valid.json", "test": "test.json"}
_LEFT = re.compile(r"\[(DISCONNECT|TIMEOUT|RETURNED)\]")  # The collecting tool wrote this when a worker went away.
_STRAY = "crude"  # This trait is in the dialogues, and not among the 215.


def _turns(path: Path) -> list[Utterance]:
    dialogues = read_json(path)
    turns = []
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
    """Returns the traits in a list that is either flat, or grouped as positive, neutral and negative."""
    content = read_json(path)
    groups = list(content.values()) if isinstance(content, dict) else [content]
    if not all(isinstance(group, list) and all(isinstance(name, str) for name in group) for group in groups):
        raise UserError(f"{path}: is not a list of traits")
    return {plain_name(name) for group in groups for name in group}


def read(root: PathLike) -> tuple[dict[str, list[Utterance]], dict[str, dict[str, int]]]:
    """Returns the usable utterances of each split that is there, and the counts of those used and left out.

    `personalities.json` is optional, since the official archive comes without it.
    """
    paths = {split: Path(root, name) for split, name in FILES.items()}
    turns = {split: _turns(path) for split, path in paths.items() if split == "train" or path.exists()}
    traits = {turn.trait for turn in turns["train"] if turn.text and not _LEFT.search(turn.text)} - {_STRAY}
    trait_list = Path(root, "personalities.json")
    if trait_list.exists():
        traits &= _listed_traits(trait_list)
    kept = {}
    report = {}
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
    return kept, report
