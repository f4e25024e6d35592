"""The `smoke` recipe's world: a generated corpus in VIST's layout, and tiny base models with random weights.

Each album is of one place, and each photo of one thing, shown as a pattern of its own. So a pipeline that works can
learn to name the thing in each photo, through the same readers and loaders as a real run.
"""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from vst_jax.backbones import pretrained, weights
from vst_jax.config import WINDOW, Recipe
from vst_jax.data import dataset, vist
from vst_jax.data import prepare as preparation
from vst_jax.data.corpus import Sources
from vst_jax.errors import UserError
from vst_jax.parallel import hosts
from vst_jax.storage import outputs
from vst_jax.storage.files import PathLike, absolute, as_path, on_disk, write_json
from vst_jax.text import prose

PLACES = {
    "beach": ["wave", "shell", "boat", "crab", "kite", "towel"],
    "farm": ["horse", "barn", "tractor", "goat", "fence", "apple"],
    "city": ["tower", "bridge", "train", "museum", "fountain", "market"],
}
THINGS = [thing for things in PLACES.values() for thing in things]
_PASSAGES = (
    "we went to the {place} and saw the {thing} .",
    "then i noticed the {thing} .",
    "{someone} pointed at the {thing} .",
    "everyone liked the {thing} .",
    "the day ended by the {thing} .",
)
_STORIES = {"train": 384, "val": 8, "test": 8}
_SIDE = 16
_MARKER = "bart/config.json"
_TOWER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
_BART = {"d_model": 64, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 128, "decoder_ffn_dim": 128}


def photo(thing: str, random: np.random.Generator) -> Image.Image:
    pattern = np.random.default_rng(THINGS.index(thing)).integers(20, 236, (2, 2, 3))
    pixels = pattern.repeat(_SIDE // 2, axis=0).repeat(_SIDE // 2, axis=1) + random.integers(-20, 20, (_SIDE, _SIDE, 3))
    return Image.fromarray(pixels.astype(np.uint8))


def _write_corpus(root: Path) -> list[str]:
    """Returns the training passages."""
    random, texts = np.random.default_rng(0), []
    for split, count in _STORIES.items():
        (root / "images" / split).mkdir(parents=True)
        rows = []
        for number in range(count):
            album, place = f"{split}{number}", list(PLACES)[number % len(PLACES)]
            for order, thing in enumerate(random.permutation(PLACES[place])[:WINDOW]):
                photo(thing, random).save(root / "images" / split / f"{album}-{order}.png")
                text = _PASSAGES[order].format(place=place, thing=thing, someone=("[male]", "we")[number % 2])
                ids = {"story_id": album, "album_id": album, "photo_flickr_id": f"{album}-{order}"}
                rows.append([ids | {"worker_arranged_photo_order": order, "text": text}])
                texts += [text] * (split == "train")
        write_json(vist.stories_file(root, split), {"annotations": rows})
    return texts


def _tokenizer(texts: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    specials, alphabet = ["<s>", "<pad>", "</s>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=specials, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([f" {form}" for text in texts for form in (text, prose.capitalise(text))], trainer)
    return tokenizer


def write_base(folder: Path, config: dict[str, Any], tokenizer: Tokenizer, *openers: Any) -> None:
    write_json(folder / "config.json", config)
    tokenizer.save(str(folder / "tokenizer.json"))
    write_json(folder / "tokenizer_config.json", {"pad_token": "<pad>"})
    tensors: dict[str, np.ndarray] = {}
    for model in (opener(str(folder)) for opener in openers):
        tensors |= weights.export(jax.jit(model.random_params)(jax.random.key(0)), model.layout)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


def _write_world(root: Path) -> None:
    tokenizer = _tokenizer(_write_corpus(root / "vist"))
    size = {"vocab_size": tokenizer.get_vocab_size()}
    text, vision = _TOWER | size | {"max_position_embeddings": 24}, _TOWER | {"image_size": _SIDE, "patch_size": 8}
    siglip = {"model_type": "siglip", "text_config": text, "vision_config": vision}
    write_base(root / "siglip", siglip, tokenizer, pretrained.text_tower, pretrained.backbone)
    scaling = {"size": _SIDE, "resample": 2, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    write_json(root / "siglip" / "preprocessor_config.json", scaling)
    heads = {"encoder_attention_heads": 4, "decoder_attention_heads": 4, "max_position_embeddings": 128}
    write_base(root / "bart", {"model_type": "bart"} | _BART | heads | size, tokenizer, pretrained.bart)


def prepare(recipe: Recipe, data: PathLike, overwrite: bool = False) -> Recipe:
    """Generates and prepares the corpus below `data`, once. Returns the recipe, pointed at its base models."""
    root = absolute(data, "generated")

    def generate() -> bool:
        if not (root / _MARKER).exists():
            with outputs.folder(root, _MARKER, overwrite) as draft:
                _write_world(draft)
        return as_path(data, dataset.FOLDER, dataset.MANIFEST).exists()

    def corpus() -> Sources:
        if not (root / _MARKER).exists():
            raise UserError(f"{data}: this host does not see what host 0 wrote; use a shared folder or a gs:// path")
        return Sources(on_disk(root / "vist"))

    config = dataclasses.replace(recipe.data, backbone=str(root / "siglip"), siglip=str(root / "siglip"))
    if not hosts.from_leader(generate):
        preparation.prepare(config, hosts.together(corpus), data, recipe.parallel, overwrite)
    return dataclasses.replace(recipe, data=config, writer=dataclasses.replace(recipe.writer, base=str(root / "bart")))
