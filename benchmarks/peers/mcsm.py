"""MCSM written plainly in PyTorch: a dense masked GAT over all of a story's nodes, on our parameters."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from vst_jax.config import SelectorConfig

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _tensors(tree: dict[str, Any], trained: list[Tensor] | None = None) -> dict[str, Any]:
    def one(array: np.ndarray) -> Tensor:
        tensor = torch.tensor(array, device=DEVICE, requires_grad=trained is not None)
        if trained is not None:
            trained.append(tensor)
        return tensor

    return {name: _tensors(x, trained) if isinstance(x, dict) else one(x) for name, x in tree.items()}


def _linear(own: dict[str, Tensor], x: Tensor) -> Tensor:
    return functional.linear(x, own["kernel"].T, own["bias"])


def _norm(own: dict[str, Tensor], x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], own["scale"], own["bias"], 1e-6)


def _gru(own: dict[str, Any], x: Tensor) -> Tensor:
    states = [x.new_zeros(len(x), len(own["recurrent"]))]
    for gates in _linear(own["input"], x).unbind(1):
        (a, b, c), (d, e, f) = gates.chunk(3, -1), (states[-1] @ own["recurrent"]).chunk(3, -1)
        update = (b + e).sigmoid()
        states.append((1 - update) * (c + (a + d).sigmoid() * f).tanh() + update * states[-1])
    return torch.stack(states[1:], 1)


def _pairs(marks: Tensor) -> Tensor:
    nodes = marks.flatten(1)
    return nodes[:, :, None] & nodes[:, None] & ~torch.eye(nodes.shape[1], dtype=torch.bool, device=DEVICE)


class Selector:
    def __init__(
        self, batch: dict[str, Any], dtype: str, params: dict[str, Any], tables: dict[str, Any], config: SelectorConfig
    ) -> None:
        self._trained: list[Tensor] = []
        self._batch, self._params, self._config = _tensors(batch), _tensors(params, self._trained), config
        self._tables = _tensors(tables | {"linked": np.unpackbits(tables["linked"], 1, bitorder="little").view(bool)})
        self._optimiser = torch.optim.AdamW(self._trained, config.schedule.learning_rate, fused=True)
        self._autocast = torch.autocast(DEVICE, torch.bfloat16, enabled=dtype == "bfloat16")

    def _nodes(self, batch: dict[str, Tensor], training: bool) -> Tensor:
        own, tables, words = self._params["GraphEncoder_0"], self._tables, batch["candidates"].long()
        features, order = batch["features"] * batch["features"].shape[-1] ** 0.5, own["SequenceEncoder_0"]
        x = _linear(order["photo"], functional.dropout(features, self._config.dropout, training)) + order["positions"]
        both = torch.cat([_gru(order["forward"], x), _gru(order["backward"], x.flip(1)).flip(1)], -1)
        photos = _norm(order["LayerNorm_0"], x + 2 * both)[:, :, None]
        photos = functional.dropout(photos, self._config.dropout, training)
        cosines = features @ tables["embeddings"].T
        cosines = cosines / (cosines.std(-1, correction=0, keepdim=True) + 1e-6)
        places, tags = words % cosines.shape[-1], batch["tags"]

        def over_photos(values: Tensor) -> Tensor:
            totals = torch.zeros_like(cosines, dtype=torch.float32).scatter_add(-1, places, values * (words >= 0))
            return totals.mean(1, keepdim=True).expand_as(totals).gather(-1, places)

        ranks = ((words[..., None] == tags[:, :, None]) * torch.linspace(2, 0.5, tags.shape[-1], device=DEVICE)).sum(-1)
        pooled = cosines, cosines.mean(1, keepdim=True), cosines.amax(1, keepdim=True).relu()
        hints = [
            *((ties + 0.01).log() / 2 + 1 for ties in (batch["ties"], over_photos(batch["ties"]))),
            tables["story_counts"].log1p()[words] / 2 - 2,
            ranks,
            2 * over_photos(ranks),
            *(values.expand_as(cosines).gather(-1, places) / 2 for values in pooled),
        ]
        concepts = _linear(own["word"], tables["embeddings"] * tables["embeddings"].shape[-1] ** 0.5)[words]
        gated = _linear(own["hints"], torch.stack(hints, -1)) + concepts * _linear(own["gate"], photos)
        return torch.cat([photos, concepts + _linear(own["mix"], functional.gelu(gated, approximate="tanh"))], 2)

    def _edges(self, candidates: Tensor) -> Tensor:
        words = functional.pad(candidates.long(), (1, 0), value=-1).flatten(1)
        nodes = torch.arange(words.shape[1], device=DEVICE)
        photo, is_photo, real = nodes // (candidates.shape[2] + 1), nodes % (candidates.shape[2] + 1) == 0, words >= 0
        apart = (photo[:, None] - photo).abs()
        related = (
            self._tables["linked"][words[:, :, None], words[:, None]] & real[:, :, None] & real[:, None] & (apart <= 1)
        )
        return related | ((apart == 0) & (is_photo | (is_photo[:, None] & real[:, None])))

    def _logits(self, stories: int, training: bool) -> tuple[Tensor, Tensor]:
        batch, params, config = {name: rows[:stories] for name, rows in self._batch.items()}, self._params, self._config
        nodes, own = self._nodes(batch, training), params["GraphEncoder_0"]
        apart = ~self._edges(batch["candidates"])[:, None]
        x = nodes.flatten(1, 2)
        for index in range(config.layers):
            layer = own[f"GatLayer_{index}"]
            messages = _linear(layer["message"], _norm(own[f"LayerNorm_{index}"], x))
            messages = messages.unflatten(-1, (config.heads, -1)).transpose(1, 2)
            target, source = torch.einsum("bhns,ths->tbhn", messages, layer["attention"])
            scores = functional.leaky_relu(target[..., None] + source[:, :, None], 0.2)
            weights = scores.masked_fill(apart, -1e9).softmax(-1)
            x = x + functional.elu((weights @ messages).transpose(1, 2).flatten(2))
        x = _norm(own[f"LayerNorm_{config.layers}"], x).reshape(nodes.shape)
        concepts = x[:, :, 1:]
        m_c = _linear(params["W_a"], concepts.flatten(1, 2)) @ _linear(params["W_b"], concepts.flatten(1, 2)).mT
        m_i = (_linear(params["W_c"], x[:, :, :1]) * _linear(params["W_d"], concepts)).sum(-1)
        for_pairs, for_photos = params["offsets"]
        return (m_c + m_c.mT).float() / (2 * config.width) + for_pairs, m_i.float() / config.width + for_photos

    @torch.no_grad()
    def maps(self, stories: int, returned: bool = False) -> list[np.ndarray] | None:
        with self._autocast:
            (m_c, m_i), real = self._logits(stories, False), self._batch["candidates"][:stories] >= 0
        maps = [(m_c.sigmoid() * _pairs(real)).cpu().numpy(), (m_i.sigmoid() * real).cpu().numpy()]
        return maps if returned else None

    def train(self, stories: int) -> None:
        def error(logits: Tensor, target: Tensor, mask: Tensor) -> Tensor:
            cells = functional.binary_cross_entropy_with_logits(logits, target.float(), reduction="none")
            return ((cells * mask).sum((1, 2)) / mask.sum((1, 2))).mean()

        gold, real = self._batch["gold"][:stories], self._batch["candidates"][:stories] >= 0
        with self._autocast:
            m_c, m_i = self._logits(stories, True)
        loss = self._config.lambda_c * error(m_c, _pairs(gold), _pairs(real))
        loss = loss + self._config.lambda_i * error(m_i, gold, real)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._trained, 1.0)
        self._optimiser.step()
        self._optimiser.zero_grad()
        loss.item()
