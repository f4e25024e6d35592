"""Maps Hugging Face checkpoints of SigLIP, ResNet, BART and BERT onto our modules."""

import dataclasses
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array
from tokenizers import Tokenizer

from vst_jax.backbones import hub, weights
from vst_jax.backbones.bart import Bart, BartConfig
from vst_jax.backbones.bert import Bert, BertConfig
from vst_jax.backbones.resnet import ResNet, ResNetConfig
from vst_jax.backbones.siglip import TextTower, TowerConfig, VisionTower
from vst_jax.backbones.weights import Layout, Source
from vst_jax.errors import UserError
from vst_jax.storage.files import read_json
from vst_jax.types.trees import PyTree

_QKV = "self_attn.q_proj self_attn.k_proj self_attn.v_proj"


def _as_stored(name: str, shape: tuple[int, ...], optional: bool = False) -> Source:
    return Source([name], shape, tuple(range(len(shape))), optional)


def _layer(prefix: str, modules: str, leaf: str, shape: tuple[int, ...]) -> Source:
    """A parameter of the linear or norm layers named in `modules`. PyTorch keeps a kernel's output axis first."""
    names = [f"{prefix}{module}{'bias' if leaf == 'bias' else 'weight'}" for module in _dotted(modules)]
    return Source(names, shape[::-1], tuple(reversed(range(len(shape)))))


def _dotted(modules: str) -> list[str]:
    return [module if module.endswith("_") else f"{module}." for module in modules.split()]


class SiglipLayout(Layout):
    _LAYER: ClassVar = {"qkv": _QKV, "out": "self_attn.out_proj", "norm1": "layer_norm1", "norm2": "layer_norm2"}
    _HEAD: ClassVar = {"qkv": "attention.in_proj_", "out": "attention.out_proj", "norm": "layernorm"}

    def __init__(self, tower: str, shape: TowerConfig) -> None:
        self.tower, self.shape = tower, shape
        self.ignored = rf"logit_(scale|bias)|{'text' if tower == 'vision' else 'vision'}_model\..*|.*\.position_ids"

    def source(self, path: tuple[str, ...], shape: tuple[int, ...]) -> Source:
        root, patch = f"{self.tower}_model.", self.shape.patch_size
        match path:
            case ("tokens" | "positions" as table,):
                return _as_stored(f"{root}embeddings.{table[:-1]}_embedding.weight", shape)
            case ("patches", "kernel"):
                return Source([f"{root}embeddings.patch_embedding.weight"], (shape[1], 3, patch, patch), (1, 2, 3, 0))
            case ("head", "probe"):
                return _as_stored(f"{root}head.probe", shape)
            case ("head", module, leaf):
                return _layer(f"{root}head.", self._HEAD.get(module, f"mlp.{module}"), leaf, shape)
            case (layer, module, leaf):
                prefix = f"{root}encoder.{layer.replace('_', '.')}."
                return _layer(prefix, self._LAYER.get(module, f"mlp.{module}"), leaf, shape)
        norm = "post_layernorm" if self.tower == "vision" else "final_layer_norm"
        modules = {"norm": norm, "head": "head", "patches": "embeddings.patch_embedding"}
        return _layer(root, modules[path[0]], path[1], shape)


class ResNetLayout(Layout):
    prefix = "resnet."
    ignored = r"classifier\..*|.*\.num_batches_tracked"

    def source(self, path: tuple[str, ...], shape: tuple[int, ...]) -> Source:
        module, leaf = path
        root = "embedder.embedder" if module == "stem" else f"encoder.{module.replace('_', '.')}"
        if leaf == "filters":
            return Source([f"{root}.convolution.weight"], (shape[3], shape[2], *shape[:2]), (2, 3, 1, 0))
        return _as_stored(f"{root}.normalization.{leaf.replace('scale', 'weight')}", shape)


class BartLayout(Layout):
    prefix = "model."
    ignored = r"(en|de)coder\.version"
    copies = tuple(
        (f"{name}.weight", "shared.weight") for name in ("encoder.embed_tokens", "decoder.embed_tokens", "lm_head")
    )
    _LAYER: ClassVar = {
        "qkv": _QKV,
        "out": "self_attn.out_proj",
        "norm1": "self_attn_layer_norm",
        "cross_q": "encoder_attn.q_proj",
        "cross_kv": "encoder_attn.k_proj encoder_attn.v_proj",
        "cross_out": "encoder_attn.out_proj",
        "cross_norm": "encoder_attn_layer_norm",
        "norm2": "final_layer_norm",
    }

    def source(self, path: tuple[str, ...], shape: tuple[int, ...]) -> Source:
        part, _, index = path[0].rpartition("_")
        if path == ("tokens",):
            return _as_stored("shared.weight", shape)
        if path == ("logit_bias",):  # A bare `BartModel`, such as bart-base, has none.
            return _as_stored("final_logits_bias", shape, optional=True)
        if index == "positions":
            return _as_stored(f"{part}.embed_positions.weight", shape)
        if index == "norm":
            return _layer(f"{part}.", "layernorm_embedding", path[1], shape)
        stack, module = ("decoder", part) if part == "cross_kv" else (part, path[1])
        return _layer(f"{stack}.layers.{index}.", self._LAYER.get(module, module), path[-1], shape)


class BertLayout(Layout):
    prefix = "bert."
    ignored = r"cls\..*|.*\.position_ids"
    _TABLES: ClassVar = {"tokens": "word", "positions": "position", "segments": "token_type"}
    _LAYER: ClassVar = {
        "qkv": "attention.self.query attention.self.key attention.self.value",
        "out": "attention.output.dense",
        "norm1": "attention.output.LayerNorm",
        "fc1": "intermediate.dense",
        "fc2": "output.dense",
        "norm2": "output.LayerNorm",
    }

    def name(self, stored: str) -> str:
        """The first checkpoints kept TensorFlow's names."""
        return super().name(stored).replace(".gamma", ".weight").replace(".beta", ".bias")

    def source(self, path: tuple[str, ...], shape: tuple[int, ...]) -> Source:
        match path:
            case (table,):
                return _as_stored(f"embeddings.{self._TABLES[table]}_embeddings.weight", shape)
            case (module, leaf):
                return _layer("", "pooler.dense" if module == "pooler" else "embeddings.LayerNorm", leaf, shape)
        return _layer(f"encoder.layer.{path[0].rpartition('_')[2]}.", self._LAYER[path[1]], path[2], shape)


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A module and the folder of its checkpoint. The weights are read only when asked for."""

    folder: Path
    module: Any
    layout: Layout
    inputs: tuple[np.ndarray, ...]  # The smallest that the module accepts.

    def random_params(self, key: Array) -> PyTree:
        return self.module.init(key, *self.inputs)["params"]

    def params(self) -> PyTree:
        return weights.load(self.folder, jax.eval_shape(self.random_params, jax.random.key(0)), self.layout)

    def tokenizer(self) -> Tokenizer:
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
    folder = hub.locate(name, *needed)
    config = read_json(folder / "config.json")
    if config.get("model_type") not in model_types:
        raise UserError(f"base model {name}: is a {config.get('model_type')}, not a {' or '.join(model_types)}")
    return folder, config


def _shape(kind: Any, config: dict[str, Any]) -> Any:
    given = {spec.name: config[spec.name] for spec in dataclasses.fields(kind) if spec.name in config}
    return kind(**{name: tuple(value) if isinstance(value, list) else value for name, value in given.items()})


def bart(name: str, dtype: str = "float32", dropout: float = 0.0, remat: bool = False) -> Pretrained:
    folder, config = _open(name, ("bart",), "tokenizer.json")
    tokens = np.zeros((1, 1), np.int32)
    module = Bart(_shape(BartConfig, config), dtype, dropout, remat)
    return Pretrained(folder, module, BartLayout(), (tokens, tokens == 0, tokens))


def bert(name: str, dtype: str = "float32") -> Pretrained:
    folder, config = _open(name, ("bert",), "tokenizer.json")
    return Pretrained(folder, Bert(_shape(BertConfig, config), dtype), BertLayout(), (np.zeros((1, 1), np.int32),))


def text_tower(name: str, dtype: str = "float32") -> Pretrained:
    folder, config = _open(name, ("siglip",), "tokenizer.json", "tokenizer_config.json")
    shape = _shape(TowerConfig, config.get("text_config", {}))
    tokens = np.zeros((1, shape.max_position_embeddings), np.int32)
    return Pretrained(folder, TextTower(shape, dtype), SiglipLayout("text", shape), (tokens,))


def backbone(name: str, dtype: str = "float32") -> Pretrained:
    """SigLIP's vision tower or a ResNet, whichever the checkpoint holds."""
    folder, config = _open(name, ("siglip", "resnet"), "preprocessor_config.json")
    if config["model_type"] == "resnet":
        pixels = np.zeros((1, 32, 32, 3), np.float32)
        return Pretrained(folder, ResNet(_shape(ResNetConfig, config), dtype), ResNetLayout(), (pixels,))
    shape = _shape(TowerConfig, config.get("vision_config", {}))
    pixels = np.zeros((1, shape.image_size, shape.image_size, 3), np.float32)
    return Pretrained(folder, VisionTower(shape, dtype), SiglipLayout("vision", shape), (pixels,))


def cast_matrices(params: PyTree, dtype: str, *others: str) -> PyTree:
    """Stores frozen kernels, and the named others, in the type they are multiplied in: bfloat16 halves the reading."""
    names = {"kernel", *others}
    return jax.tree.map_with_path(lambda path, x: x.astype(dtype) if path[-1].key in names else x, params)
