"""Implements MCSM plainly in PyTorch, as a dense masked GAT over all of a story's nodes, on our parameters."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _tensors(tree: dict[str, Any], trained: list[Tensor] | None = None) -> dict[str, Any]:
    """Copies a tree of arrays to the device. If `trained` is given, the tensors need gradients and are added to it."""

    def to_tensor(array: np.ndarray) -> Tensor:
        tensor = torch.tensor(array, device=DEVICE, requires_grad=trained is not None)
        if trained is not None:
            trained.append(tensor)
        return tensor

    return {name: _tensors(x, trained) if isinstance(x, dict) else to_tensor(x) for name, x in tree.items()}


def _linear(params: dict[str, Tensor], x: Tensor) -> Tensor:
    return functional.linear(x, params["kernel"].T, params["bias"])


def _norm(params: dict[str, Tensor], x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], params["scale"], params["bias"], 1e-6)


def _gru(params: dict[str, Any], x: Tensor) -> Tensor:
    states = [x.new_zeros(len(x), len(params["recurrent"]))]
    for gates in _linear(params["input"], x).unbind(1):
        input_reset, input_update, input_new = gates.chunk(3, -1)
        state_reset, state_update, state_new = (states[-1] @ params["recurrent"]).chunk(3, -1)
        update = (input_update + state_update).sigmoid()
        reset = (input_reset + state_reset).sigmoid()
        states.append((1 - update) * (input_new + reset * state_new).tanh() + update * states[-1])
    return torch.stack(states[1:], 1)


def _pairs(marks: Tensor) -> Tensor:
    """Marks each pair of two different nodes that are both marked."""
    nodes = marks.flatten(1)
    return nodes[:, :, None] & nodes[:, None] & ~torch.eye(nodes.shape[1], dtype=torch.bool, device=DEVICE)


def _mean_error(logits: Tensor, target: Tensor, is_real: Tensor) -> Tensor:
    errors = functional.binary_cross_entropy_with_logits(logits, target.float(), reduction="none")
    return ((errors * is_real).sum((1, 2)) / is_real.sum((1, 2))).mean()


class Selector:
    """The side of the selector benchmark that runs PyTorch.

    Our records come as plain dicts, since unpickling their classes would import JAX.

    Args:
        batch: The fields of a `WindowBatch`, and `gold`.
        dtype: The type of the matrix products.
        params: The parameters of our MCSM.
        tables: The fields of its `GraphTables`.
        config: The fields of its `McsmConfig`.
    """

    def __init__(
        self, batch: dict[str, Any], dtype: str, params: dict[str, Any], tables: dict[str, Any], config: dict[str, Any]
    ) -> None:
        self._trained: list[Tensor] = []
        self._batch = _tensors(batch)
        self._params = _tensors(params, self._trained)
        self._config = config
        self._tables = _tensors(tables | {"linked": np.unpackbits(tables["linked"], 1, bitorder="little").view(bool)})
        self._optimiser = torch.optim.AdamW(self._trained, config["schedule"]["learning_rate"], fused=True)
        self._autocast = torch.autocast(DEVICE, torch.bfloat16, enabled=dtype == "bfloat16")

    def _photos(self, features: Tensor, training: bool) -> Tensor:
        """Encodes the photos in their order, as `SequenceEncoder` does."""
        params = self._params["GraphEncoder_0"]["SequenceEncoder_0"]
        dropout = self._config["dropout"]
        x = _linear(params["photo"], functional.dropout(features, dropout, training)) + params["positions"]
        both = torch.cat([_gru(params["forward"], x), _gru(params["backward"], x.flip(1)).flip(1)], -1)
        photos = _norm(params["LayerNorm_0"], x + 2 * both)[:, :, None]
        return functional.dropout(photos, dropout, training)

    def _node_features(self, batch: dict[str, Tensor], features: Tensor, words: Tensor) -> Tensor:
        """Returns what our `node_features` does."""
        cosines = features @ self._tables["embeddings"].T
        cosines = cosines / (cosines.std(-1, correction=0, keepdim=True) + 1e-6)
        places = words % cosines.shape[-1]
        tags = batch["tags"]

        def over_photos(values: Tensor) -> Tensor:
            totals = torch.zeros_like(cosines, dtype=torch.float32).scatter_add(-1, places, values * (words >= 0))
            return totals.mean(1, keepdim=True).expand_as(totals).gather(-1, places)

        ranks = ((words[..., None] == tags[:, :, None]) * torch.linspace(2, 0.5, tags.shape[-1], device=DEVICE)).sum(-1)
        pooled = (cosines, cosines.mean(1, keepdim=True), cosines.amax(1, keepdim=True).relu())
        columns = [
            *((ties + 0.01).log() / 2 + 1 for ties in (batch["ties"], over_photos(batch["ties"]))),
            self._tables["story_counts"].log1p()[words] / 2 - 2,
            ranks,
            2 * over_photos(ranks),
            *(values.expand_as(cosines).gather(-1, places) / 2 for values in pooled),
        ]
        return torch.stack(columns, -1)

    def _nodes(self, batch: dict[str, Tensor], training: bool) -> Tensor:
        """Returns the GAT's input: each photo's node, followed by those of its candidates."""
        params = self._params["GraphEncoder_0"]
        embeddings = self._tables["embeddings"]
        words = batch["candidates"].long()
        features = batch["features"] * batch["features"].shape[-1] ** 0.5
        photos = self._photos(features, training)
        node_features = self._node_features(batch, features, words)
        concepts = _linear(params["word"], embeddings * embeddings.shape[-1] ** 0.5)[words]
        gated = _linear(params["hints"], node_features) + concepts * _linear(params["gate"], photos)
        return torch.cat([photos, concepts + _linear(params["mix"], functional.gelu(gated, approximate="tanh"))], 2)

    def _edges(self, candidates: Tensor) -> Tensor:
        """Marks the nodes that each node attends to."""
        words = functional.pad(candidates.long(), (1, 0), value=-1).flatten(1)
        nodes = torch.arange(words.shape[1], device=DEVICE)
        photo = nodes // (candidates.shape[2] + 1)
        is_photo = nodes % (candidates.shape[2] + 1) == 0
        is_concept = words >= 0
        photos_apart = (photo[:, None] - photo).abs()
        is_linked = self._tables["linked"][words[:, :, None], words[:, None]]
        between_concepts = is_linked & is_concept[:, :, None] & is_concept[:, None] & (photos_apart <= 1)
        return between_concepts | ((photos_apart == 0) & (is_photo | (is_photo[:, None] & is_concept[:, None])))

    def _logits(self, stories: int, training: bool) -> tuple[Tensor, Tensor]:
        """Returns the logits of M_C and M_I."""
        batch = {name: rows[:stories] for name, rows in self._batch.items()}
        params = self._params
        encoder = params["GraphEncoder_0"]
        layers = self._config["layers"]
        width = self._config["width"]
        nodes = self._nodes(batch, training)
        is_apart = ~self._edges(batch["candidates"])[:, None]
        x = nodes.flatten(1, 2)
        for index in range(layers):
            layer = encoder[f"GatLayer_{index}"]
            messages = _linear(layer["message"], _norm(encoder[f"LayerNorm_{index}"], x))
            messages = messages.unflatten(-1, (self._config["heads"], -1)).transpose(1, 2)
            target, source = torch.einsum("bhns,ths->tbhn", messages, layer["attention"])
            scores = functional.leaky_relu(target[..., None] + source[:, :, None], 0.2)
            weights = scores.masked_fill(is_apart, -1e9).softmax(-1)
            x = x + functional.elu((weights @ messages).transpose(1, 2).flatten(2))
        x = _norm(encoder[f"LayerNorm_{layers}"], x).reshape(nodes.shape)
        concepts = x[:, :, 1:]
        m_c = _linear(params["W_a"], concepts.flatten(1, 2)) @ _linear(params["W_b"], concepts.flatten(1, 2)).mT
        m_i = (_linear(params["W_c"], x[:, :, :1]) * _linear(params["W_d"], concepts)).sum(-1)
        m_c_offset, m_i_offset = params["offsets"]
        return (m_c + m_c.mT).float() / (2 * width) + m_c_offset, m_i.float() / width + m_i_offset

    @torch.no_grad()
    def maps(self, stories: int, returned: bool = False) -> list[np.ndarray] | None:
        """Computes M_C and M_I for the first `stories` stories, and returns them only if they are asked for."""
        with self._autocast:
            m_c, m_i = self._logits(stories, False)
        is_real = self._batch["candidates"][:stories] >= 0
        maps = [(m_c.sigmoid() * _pairs(is_real)).cpu().numpy(), (m_i.sigmoid() * is_real).cpu().numpy()]
        return maps if returned else None

    def train(self, stories: int) -> None:
        """Takes one training step on the first `stories` stories, and waits for it."""
        gold = self._batch["gold"][:stories]
        is_real = self._batch["candidates"][:stories] >= 0
        with self._autocast:
            m_c, m_i = self._logits(stories, True)
        loss = self._config["lambda_c"] * _mean_error(m_c, _pairs(gold), _pairs(is_real))
        loss = loss + self._config["lambda_i"] * _mean_error(m_i, gold, is_real)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._trained, 1.0)
        self._optimiser.step()
        self._optimiser.zero_grad()
        loss.item()
