"""Generates what the `smoke` recipe trains on: a corpus in VIST's layout, and tiny base models with random weights.

Each album is of one place, and each photo of one thing, shown as a pattern of its own. So a pipeline that works can
learn to name the thing in each photo, through the same readers and loaders as a real run.
"""

import dataclasses
from collections.abc import Callable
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
from vst_jax.writers.bart.config import BartWriterConfig
from vst_jax.writers.llama.config import LlamaWriterConfig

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
_SIDE = 16  # A photo has this many pixels on each side.
_MARKER = "bart/config.json"  # The generated folder is whole once it has this file.
_TOWER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
_BART = {"d_model": 64, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 128, "decoder_ffn_dim": 128}
_LLAMA = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}


def photo(thing: str, rng: np.random.Generator) -> Image.Image:
    """Returns a photo of one of `THINGS`: its own pattern of four colours, with noise from `rng`."""
    pattern = np.random.default_rng(THINGS.index(thing)).integers(20, 236, (2, 2, 3))
    pixels = pattern.repeat(_SIDE // 2, axis=0).repeat(_SIDE // 2, axis=1)
    noise = rng.integers(-20, 20, (_SIDE, _SIDE, 3))
    return Image.fromarray((pixels + noise).astype(np.uint8))


def _write_corpus(root: Path) -> list[str]:
    """Writes every split's photos and stories, and returns the training passages."""
    rng = np.random.default_rng(0)
    training_passages = []
    for split, count in _STORIES.items():
        (root / "images" / split).mkdir(parents=True)
        rows = []
        for number in range(count):
            album = f"{split}{number}"
            place = list(PLACES)[number % len(PLACES)]
            someone = "we" if number % 2 else "[male]"
            for order, thing in enumerate(rng.permutation(PLACES[place])[:WINDOW]):
                photo(thing, rng).save(root / "images" / split / f"{album}-{order}.png")
                text = _PASSAGES[order].format(place=place, thing=thing, someone=someone)
                ids = {"story_id": album, "album_id": album, "photo_flickr_id": f"{album}-{order}"}
                rows.append([ids | {"worker_arranged_photo_order": order, "text": text}])
                if split == "train":
                    training_passages.append(text)
        write_json(vist.stories_file(root, split), {"annotations": rows})
    return training_passages


def _train_tokenizer(texts: list[str]) -> Tokenizer:
    """Returns a byte-level BPE with BART's special tokens, which knows the texts with and without capitals."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<s>", "<pad>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([f" {form}" for text in texts for form in (text, prose.capitalise(text))], trainer)
    return tokenizer


def write_base(
    folder: Path, config: dict[str, Any], tokenizer: Tokenizer, *openers: Callable[[str], pretrained.Pretrained]
) -> None:
    """Writes a base model with random weights, laid out as a Hugging Face checkpoint.

    Args:
        folder: The folder to write to.
        config: The content of its `config.json`.
        tokenizer: Its tokenizer, which must have a `<pad>` token.
        *openers: A function of `pretrained` for each module that the checkpoint holds, such as `pretrained.bart`.
    """
    write_json(folder / "config.json", config)
    tokenizer.save(str(folder / "tokenizer.json"))
    write_json(folder / "tokenizer_config.json", {"pad_token": "<pad>"})
    tensors: dict[str, np.ndarray] = {}
    for opener in openers:
        model = opener(str(folder))
        params = jax.jit(model.random_params)(jax.random.key(0))
        tensors |= weights.export(params, model.layout)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


def _write_corpus_and_bases(root: Path) -> None:
    tokenizer = _train_tokenizer(_write_corpus(root / "vist"))
    size = {"vocab_size": tokenizer.get_vocab_size()}
    siglip = {
        "model_type": "siglip",
        "text_config": _TOWER | size | {"max_position_embeddings": 24},
        "vision_config": _TOWER | {"image_size": _SIDE, "patch_size": 8},
    }
    write_base(root / "siglip", siglip, tokenizer, pretrained.text_tower, pretrained.backbone)
    scaling = {"size": _SIDE, "resample": 2, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    write_json(root / "siglip" / "preprocessor_config.json", scaling)
    llama = {"model_type": "llama", "num_key_value_heads": 2, "tie_word_embeddings": True, "bos_token_id": 0}
    write_base(root / "llama", llama | _LLAMA | size, tokenizer, pretrained.llama)
    heads = {"encoder_attention_heads": 4, "decoder_attention_heads": 4, "max_position_embeddings": 128}
    write_base(root / "bart", {"model_type": "bart"} | _BART | heads | size, tokenizer, pretrained.bart)


def prepare(recipe: Recipe, data: PathLike, overwrite: bool = False) -> Recipe:
    """Generates and prepares the corpus, unless that is done already. Every host of a cluster calls this.

    Args:
        recipe: The recipe whose data is wanted.
        data: The folder, or `gs://` path, to write below.
        overwrite: Also replace files that vst_jax did not write.

    Returns:
        A copy of the recipe that names the generated base models.
    """
    root = absolute(data, "generated")

    def generate() -> bool:
        """Writes the files if they are missing, and says whether they have been prepared."""
        if not (root / _MARKER).exists():
            with outputs.folder(root, _MARKER, overwrite) as draft:
                _write_corpus_and_bases(draft)
        return as_path(data, dataset.FOLDER, dataset.MANIFEST).exists()

    def corpus() -> Sources:
        if not (root / _MARKER).exists():
            raise UserError(f"{data}: this host does not see what host 0 wrote; use a shared folder or a gs:// path")
        return Sources(on_disk(root / "vist"))

    config = dataclasses.replace(recipe.data, backbone=str(root / "siglip"), siglip=str(root / "siglip"))
    is_prepared = hosts.from_leader(generate)
    if not is_prepared:
        preparation.prepare(config, hosts.together(corpus), data, recipe.parallel, overwrite)
    writer = recipe.writer
    if isinstance(writer, BartWriterConfig):
        writer = dataclasses.replace(writer, base=str(root / "bart"))
    if isinstance(writer, LlamaWriterConfig):
        writer = dataclasses.replace(writer, base=str(root / "llama"))
    return dataclasses.replace(recipe, data=config, writer=writer)
