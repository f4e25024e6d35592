"""Opens Hugging Face checkpoints of SigLIP, ResNet, BART, BERT, Llama and SmolVLM as our modules."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from tokenizers import Tokenizer

from vst_jax.backbones import hub, weights
from vst_jax.backbones.bart import Bart, BartConfig
from vst_jax.backbones.bert import Bert, BertConfig
from vst_jax.backbones.layouts import BartLayout, BertLayout, LlamaLayout, ResNetLayout, SiglipLayout, SmolVlmLayout
from vst_jax.backbones.llama import Llama, LlamaConfig
from vst_jax.backbones.resnet import ResNet, ResNetConfig
from vst_jax.backbones.siglip import TextTower, TowerConfig, VisionTower
from vst_jax.backbones.smolvlm import SmolVlm
from vst_jax.backbones.weights import Layout
from vst_jax.errors import UserError
from vst_jax.storage.files import read_json
from vst_jax.types.trees import Params


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A module and the folder of its checkpoint. The weights are read only when asked for."""

    folder: Path
    module: Any
    layout: Layout
    inputs: tuple[np.ndarray, ...]  # These are the smallest inputs that the module accepts.

    def random_params(self, key: Array) -> Params:
        """Returns freshly initialised parameters."""
        return self.module.init(key, *self.inputs)["params"]

    def params(self) -> Params:
        """Reads the checkpoint's parameters."""
        template = jax.eval_shape(self.random_params, jax.random.key(0))
        return weights.load(self.folder, template, self.layout)

    def tokenizer(self) -> Tokenizer:
        """Reads the checkpoint's tokenizer, set to neither pad nor truncate."""
        path = self.folder / "tokenizer.json"
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises no narrower kind.
            raise UserError(f"{path}: the base model's tokenizer is missing or damaged ({error})") from error
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # A literal "<mask>" in someone's text stays text.
        return tokenizer


def _open(name: str, model_types: tuple[str, ...], *needed: str) -> tuple[Path, dict[str, Any]]:
    """Returns a base model's folder and its `config.json`, which must be of one of the given types."""
    folder = hub.locate(name, *needed)
    config = read_json(folder / "config.json")
    if config.get("model_type") not in model_types:
        raise UserError(f"base model {name}: is a {config.get('model_type')}, not a {' or '.join(model_types)}")
    return folder, config


def _parse_config(config_class: Any, config: dict[str, Any]) -> Any:
    """Fills a dataclass with the entries of `config` that it has fields for. Lists become tuples, which hash."""
    arguments = {}
    for field in dataclasses.fields(config_class):
        if field.name in config:
            value = config[field.name]
            arguments[field.name] = tuple(value) if isinstance(value, list) else value
    return config_class(**arguments)


def bart(name: str, dtype: str = "float32", dropout: float = 0.0, remat: bool = False) -> Pretrained:
    """Opens a BART checkpoint, given as a folder or a hub name. With `remat`, gradients recompute each layer."""
    folder, config = _open(name, ("bart",), "tokenizer.json")
    module = Bart(_parse_config(BartConfig, config), dtype, dropout, remat)
    tokens = np.zeros((1, 1), np.int32)
    mask = np.ones((1, 1), bool)
    return Pretrained(folder, module, BartLayout(), inputs=(tokens, mask, tokens))


def bert(name: str, dtype: str = "float32") -> Pretrained:
    """Opens a BERT checkpoint, given as a folder or a hub name."""
    folder, config = _open(name, ("bert",), "tokenizer.json")
    module = Bert(_parse_config(BertConfig, config), dtype)
    tokens = np.zeros((1, 1), np.int32)
    return Pretrained(folder, module, BertLayout(), inputs=(tokens,))


def text_tower(name: str, dtype: str = "float32") -> Pretrained:
    """Opens the text tower of a SigLIP checkpoint."""
    folder, config = _open(name, ("siglip",), "tokenizer.json", "tokenizer_config.json")
    tower_config = _parse_config(TowerConfig, config.get("text_config", {}))
    tokens = np.zeros((1, tower_config.max_position_embeddings), np.int32)
    return Pretrained(folder, TextTower(tower_config, dtype), SiglipLayout("text", tower_config), inputs=(tokens,))


def backbone(name: str, dtype: str = "float32") -> Pretrained:
    """Opens SigLIP's vision tower or a ResNet, whichever the checkpoint holds."""
    folder, config = _open(name, ("siglip", "resnet"), "preprocessor_config.json")
    if config["model_type"] == "resnet":
        module = ResNet(_parse_config(ResNetConfig, config), dtype)
        pixels = np.zeros((1, 32, 32, 3), np.float32)
        return Pretrained(folder, module, ResNetLayout(), inputs=(pixels,))
    tower_config = _parse_config(TowerConfig, config.get("vision_config", {}))
    pixels = np.zeros((1, tower_config.image_size, tower_config.image_size, 3), np.float32)
    return Pretrained(folder, VisionTower(tower_config, dtype), SiglipLayout("vision", tower_config), inputs=(pixels,))


def _llama_config(name: str, config: dict[str, Any]) -> LlamaConfig:
    """Reads a Llama's settings, which transformers 5 lays out otherwise than earlier versions did."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if rope.get("rope_type", rope.get("type", "default")) != "default":
        raise UserError(f"base model {name}: scales its rotary embeddings, which our Llama does not")
    heads = {"num_key_value_heads": config.get("num_key_value_heads") or config["num_attention_heads"]}
    return _parse_config(LlamaConfig, config | rope | heads)


def llama(name: str, dtype: str = "float32", remat: bool = False) -> Pretrained:
    """Opens a checkpoint of the Llama family, such as SmolLM2. With `remat`, gradients recompute each layer."""
    folder, config = _open(name, ("llama",), "tokenizer.json")
    sizes = _llama_config(name, config)
    return Pretrained(folder, Llama(sizes, dtype, remat), LlamaLayout(sizes), inputs=(np.zeros((1, 1), np.int32),))


def smolvlm(name: str, dtype: str = "float32") -> Pretrained:
    """Opens a SmolVLM checkpoint."""
    folder, config = _open(name, ("idefics3",), "tokenizer.json", "preprocessor_config.json")
    vision = _parse_config(TowerConfig, config["vision_config"])
    text = _llama_config(name, config["text_config"] | {"tie_word_embeddings": config["tie_word_embeddings"]})
    tokens = np.zeros(1, np.int32)
    pixels = np.zeros((1, vision.image_size, vision.image_size, 3), np.float32)
    module = SmolVlm(vision, text, config["scale_factor"], dtype)
    return Pretrained(folder, module, SmolVlmLayout(vision, text), inputs=(tokens, pixels, tokens))


def cast_matrices(params: Params, dtype: str, *others: str) -> Params:
    """Casts frozen kernels, and the parameters named in `others`, to the type in which they are multiplied.

    In bfloat16, each product then reads half as much memory.
    """
    names = {"kernel", *others}
    return jax.tree.map_with_path(lambda path, x: x.astype(dtype) if path[-1].key in names else x, params)
