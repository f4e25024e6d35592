"""Says where the parameters of our backbones lie in Hugging Face checkpoints.

The tables give, for each of our modules, the names of the checkpoint's modules that it joins.
"""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar, override

from vst_jax.backbones.llama import LlamaConfig
from vst_jax.backbones.siglip import TowerConfig
from vst_jax.backbones.weights import Layout, Source

_QKV = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")


def _as_stored(name: str, shape: tuple[int, ...], optional: bool = False) -> Source:
    """Describes a parameter that is one tensor, with its axes in the same order."""
    return Source([name], shape, axes=tuple(range(len(shape))), optional=optional)


def _from_modules(prefix: str, modules: Sequence[str], leaf: str, shape: tuple[int, ...]) -> Source:
    """Describes a parameter that joins the weights, or the biases, of linear or norm modules."""
    tensor = "bias" if leaf == "bias" else "weight"
    names = []
    for module in modules:
        separator = "" if module.endswith("_") else "."  # PyTorch's own attention has an `in_proj_weight`.
        names.append(f"{prefix}{module}{separator}{tensor}")
    # PyTorch keeps a kernel's output axis first.
    return Source(names, shape[::-1], axes=tuple(reversed(range(len(shape)))))


class SiglipLayout(Layout):
    """The layout of one tower of a SigLIP checkpoint, "vision" or "text", which ignores the other tower."""

    _LAYER: ClassVar = {
        "qkv": _QKV,
        "out": ("self_attn.out_proj",),
        "norm1": ("layer_norm1",),
        "norm2": ("layer_norm2",),
        "fc1": ("mlp.fc1",),
        "fc2": ("mlp.fc2",),
    }
    _POOLING_HEAD: ClassVar = {
        "qkv": ("attention.in_proj_",),
        "out": ("attention.out_proj",),
        "norm": ("layernorm",),
        "fc1": ("mlp.fc1",),
        "fc2": ("mlp.fc2",),
    }

    def __init__(self, tower: str, shape: TowerConfig) -> None:
        self.tower = tower
        self.shape = shape
        other_tower = "text" if tower == "vision" else "vision"
        self.ignored = rf"logit_(scale|bias)|{other_tower}_model\..*|.*\.position_ids"

    @override
    def source(self, path: tuple[str, ...], shape: tuple[int, ...]) -> Source:
        root = f"{self.tower}_model."
        match path:
            case ("tokens",):
                return _as_stored(f"{root}embeddings.token_embedding.weight", shape)
            case ("positions",):
                return _as_stored(f"{root}embeddings.position_embedding.weight", shape)
            case ("patches", "kernel"):  # The checkpoint has a convolution where we have a linear layer.
                size = self.shape.patch_size
                stored_shape = (shape[1], 3, size, size)
                return Source([f"{root}embeddings.patch_embedding.weight"], stored_shape, axes=(1, 2, 3, 0))
            case ("head", "probe"):
                return _as_stored(f"{root}head.probe", shape)
            case ("head", module, leaf):
                return _from_modules(f"{root}head.", self._POOLING_HEAD[module], leaf, shape)
            case (layer, module, leaf):
                index = layer.removeprefix("layers_")
                return _from_modules(f"{root}encoder.layers.{index}.", self._LAYER[module], leaf, shape)
        module, leaf = path
        final_norm = "post_layernorm" if self.tower == "vision" else "final_layer_norm"
        outer_modules = {"norm": final_norm, "head": "head", "patches": "embeddings.patch_embedding"}
        return _from_modules(root, [outer_modules[module]], leaf, shape)


class ResNetLayout(Layout):
    """The layout of a ResNet checkpoint, which ignores its classifier."""

    prefix = "resnet."
    ignored = r"classifier\..*|.*\.num_batches_tracked"

    @override
    def source(self, path: tuple[str, ...], shape: tuple[int, ...]) -> Source:
        module, leaf = path
        root = "embedder.embedder" if module == "stem" else f"encoder.{module.replace('_', '.')}"
        if leaf == "filters":
            height, width, inputs, outputs = shape
            return Source([f"{root}.convolution.weight"], (outputs, inputs, height, width), axes=(2, 3, 1, 0))
        tensor = "weight" if leaf == "scale" else leaf
        return _as_stored(f"{root}.normalization.{tensor}", shape)


class BartLayout(Layout):
    """The layout of a BART checkpoint, which may or may not have a language-model head."""

    prefix = "model."
    ignored = r"(en|de)coder\.version"
    copies = (
        ("encoder.embed_tokens.weight", "shared.weight"),
        ("decoder.embed_tokens.weight", "shared.weight"),
        ("lm_head.weight", "shared.weight"),
    )
    _LAYER: ClassVar = {
        "qkv": _QKV,
        "out": ("self_attn.out_proj",),
        "norm1": ("self_attn_layer_norm",),
        "cross_q": ("encoder_attn.q_proj",),
        "cross_kv": ("encoder_attn.k_proj", "encoder_attn.v_proj"),
        "cross_out": ("encoder_attn.out_proj",),
        "cross_norm": ("encoder_attn_layer_norm",),
        "fc1": ("fc1",),
        "fc2": ("fc2",),
        "norm2": ("final_layer_norm",),
    }

    @override
    def source(self, path: tuple[str, ...], shape: tuple[int, ...]) -> Source:
        match path:
            case ("tokens",):
                return _as_stored("shared.weight", shape)
            case ("logit_bias",):  # A bare `BartModel`, such as bart-base, has none.
                return _as_stored("final_logits_bias", shape, optional=True)
            case ("encoder_positions" | "decoder_positions" as table,):
                stack = table.removesuffix("_positions")
                return _as_stored(f"{stack}.embed_positions.weight", shape)
            case ("encoder_norm" | "decoder_norm" as norm, leaf):
                stack = norm.removesuffix("_norm")
                return _from_modules(f"{stack}.", ["layernorm_embedding"], leaf, shape)
            case (cross_kv, leaf):  # Ours lie outside the decoder's layers, since they run once, with the encoder.
                index = cross_kv.removeprefix("cross_kv_")
                return _from_modules(f"decoder.layers.{index}.", self._LAYER["cross_kv"], leaf, shape)
        layer, module, leaf = path
        stack, index = layer.split("_")
        return _from_modules(f"{stack}.layers.{index}.", self._LAYER[module], leaf, shape)


class BertLayout(Layout):
    """The layout of a BERT checkpoint, which ignores its pre-training heads."""

    prefix = "bert."
    ignored = r"cls\..*|.*\.position_ids"
    _EMBEDDINGS: ClassVar = {"tokens": "word", "positions": "position", "segments": "token_type"}
    _LAYER: ClassVar = {
        "qkv": ("attention.self.query", "attention.self.key", "attention.self.value"),
        "out": ("attention.output.dense",),
        "norm1": ("attention.output.LayerNorm",),
        "fc1": ("intermediate.dense",),
        "fc2": ("output.dense",),
        "norm2": ("output.LayerNorm",),
    }

    @override
    def name(self, stored: str) -> str:
        """Returns a tensor's name without its prefix or TensorFlow's terms, which the first checkpoints kept."""
        return super().name(stored).replace(".gamma", ".weight").replace(".beta", ".bias")

    @override
    def source(self, path: tuple[str, ...], shape: tuple[int, ...]) -> Source:
        match path:
            case (table,):
                return _as_stored(f"embeddings.{self._EMBEDDINGS[table]}_embeddings.weight", shape)
            case ("pooler", leaf):
                return _from_modules("pooler.", ["dense"], leaf, shape)
            case ("norm", leaf):
                return _from_modules("embeddings.", ["LayerNorm"], leaf, shape)
        layer, module, leaf = path
        index = layer.removeprefix("layers_")
        return _from_modules(f"encoder.layer.{index}.", self._LAYER[module], leaf, shape)


class LlamaLayout(Layout):
    """The layout of a Llama checkpoint, or of the Llama that lies under `root` in a larger one."""

    prefix = "model."
    _LAYER: ClassVar = {
        "qkv": _QKV,
        "out": ("self_attn.o_proj",),
        "norm1": ("input_layernorm",),
        "norm2": ("post_attention_layernorm",),
        "fc1": ("mlp.gate_proj", "mlp.up_proj"),
        "fc2": ("mlp.down_proj",),
    }

    def __init__(self, config: LlamaConfig, root: str = "") -> None:
        self._config = config
        self._root = root
        if config.tie_word_embeddings:
            self.copies = (("lm_head.weight", f"{root}embed_tokens.weight"),)

    @override
    def source(self, path: tuple[str, ...], shape: tuple[int, ...]) -> Source:
        match path:
            case ("tokens",):
                return _as_stored(f"{self._root}embed_tokens.weight", shape)
            case ("norm", leaf):
                return _from_modules(self._root, ["norm"], leaf, shape)
            case ("head", leaf):
                return _from_modules("", ["lm_head"], leaf, shape)
        layer, module, leaf = path
        source = _from_modules(f"{self._root}{layer.replace('_', '.')}.", self._LAYER[module], leaf, shape)
        if module != "qkv":
            return source
        shared_width = self._config.num_key_value_heads * self._config.head_size
        return dataclasses.replace(source, sizes=(self._config.hidden_size, shared_width, shared_width))


class SmolVlmLayout(Layout):
    """The layout of a SmolVLM checkpoint, which holds a SigLIP tower and a Llama."""

    prefix = "model."

    def __init__(self, vision: TowerConfig, text: LlamaConfig) -> None:
        self._parts = {"vision": SiglipLayout("vision", vision), "text": LlamaLayout(text, "text_model.")}

    @override
    def source(self, path: tuple[str, ...], shape: tuple[int, ...]) -> Source:
        if path[0] == "connector":
            return _from_modules("connector.", ["modality_projection.proj"], path[1], shape)
        return self._parts[path[0]].source(path[1:], shape)
