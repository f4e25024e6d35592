"""Classifiers of Image-Chat's utterances, as a component: a binary one for each persona, or one for all clusters."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from vst_jax.backbones import pretrained
from vst_jax.components.component import Component, Losses, Randoms, Stage
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import Recipe
from vst_jax.data.batches import Example, collate
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import Batch
from vst_jax.parallel.padding import bucket, map_by_length, padded
from vst_jax.personas.text_cnn import Classifiers
from vst_jax.types.trees import PyTree

_PROBE = 0.002  # The weight of an example against the penalty on a linear classifier.
_LENGTHS = (16, 24, 48)  # Word pieces; the rest of a longer text is not read.


class Classifier(Component):
    """Its examples hold a `text` and, for each of its `count` classifiers, one of `labels` and one of `weights`."""

    def __init__(
        self, recipe: Recipe, lexicon: Lexicon, dtype: str, count: int, classes: int = 2, stage: str = "classifier"
    ) -> None:
        super().__init__(recipe, lexicon, dtype)
        self._shape, self._stage, self._bert = (count, classes), stage, pretrained.bert(recipe.data.bert, dtype)
        self._tokenizer = self._bert.tokenizer()

    def build(self) -> Classifiers:
        empty = self._tokenizer.encode("").ids
        return Classifiers(self.recipe.classifier, self._bert.module, *self._shape, self.dtype, (empty[0], empty[-1]))

    def stages(self) -> list[Stage]:
        return [Stage(self._stage, self.recipe.classifier.schedule)]

    @property
    def feature_noise(self) -> float:
        return 0.0

    @functools.cached_property
    def constants(self) -> PyTree:
        """As much of BERT as is read."""
        config = self.recipe.classifier
        if config.reads == "plain":
            return {}
        layers = [f"layers_{index}" for index in range(config.layers if config.reads == "encoder" else 0)]
        bert = self._bert.params()
        read = {name: params for name, params in bert.items() if name in layers or "_" not in name}
        return {"bert": pretrained.cast_matrices(read, self.dtype)}

    def pieces(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    def lengths(self, batch: Batch) -> dict[str, Sequence[int]]:
        return {"text_length": list(map(len, self.pieces(batch["text"])))}

    @property
    def limits(self) -> dict[str, int]:
        return {"text_length": _LENGTHS[-1]}

    def inputs(self, batch: Batch, randoms: Randoms, progress: float | None) -> Batch:
        pieces = padded(self.pieces(batch["text"]), bucket(batch["text_length"], _LENGTHS))
        return {"pieces": pieces, "labels": batch["labels"], "weights": batch["weights"]}

    def init(self, key: Array, inputs: Batch) -> PyTree:
        def own(key: Array) -> PyTree:
            return {name: x for name, x in self.module.init(key, inputs["pieces"])["params"].items() if name != "bert"}

        return jax.jit(own)(key)

    def apply(self, params: PyTree, constants: PyTree, *arguments: Any, **settings: Any) -> Array:
        return self.module.apply({"params": params | constants}, *arguments, **settings)

    def loss(self, params: PyTree, constants: PyTree, inputs: Batch, rngs: dict[str, Array]) -> Losses:
        """Eq. 1, with its missing minus sign."""
        losses = cross_entropies(self.apply(params, constants, inputs["pieces"], rngs=rngs), inputs["labels"])
        return (losses * inputs["weights"]).sum(axis=1), inputs["weights"].sum(axis=1)

    def _each(self, compiled: Any, params: PyTree, texts: Sequence[str]) -> np.ndarray:
        run = functools.partial(self.devices.map_rows, compiled, self.devices.replicate((params, self.constants)))
        return map_by_length(lambda pieces: run(pieces, (16, 64)), self.pieces(texts), _LENGTHS)

    def _compile(self, method: str) -> Any:
        return self.devices.compile_rows(
            lambda weights, pieces: self.apply(weights[0], weights[1], pieces, method=method)
        )

    @functools.cached_property
    def _logits(self) -> Any:
        return self._compile("__call__")

    def predict(self, params: PyTree, texts: Sequence[str]) -> Int[np.ndarray, "texts count"]:
        return self._each(self._logits, params, texts).argmax(axis=-1)

    def warmed(self, params: PyTree, training: Sequence[Example]) -> PyTree:
        """On an encoder, each binary CNN starts as the best linear classifier of the states' mean.

        From zero, a few hundred steps of Adam on so few examples end several points short of it.
        """
        if self.recipe.classifier.reads != "encoder" or self._shape[1] != 2:
            return params
        from sklearn.linear_model import LogisticRegression

        batch = collate(training)
        means, out = self._each(self._compile("means"), params, batch["text"]), params["cnn"]["out"]
        centre, spread = means.mean(axis=0), means.std(axis=0) + 1e-6
        for index, (labels, weights) in enumerate(zip(batch["labels"].T, batch["weights"].T, strict=True)):
            probe = LogisticRegression(max_iter=300)
            probe.fit((means - centre) / spread, labels, _PROBE * weights / weights.mean())
            out["kernel"][index, : len(centre), 1] = slopes = probe.coef_[0] / spread
            out["bias"][index, 1] = probe.intercept_[0] - slopes @ centre
        return hosts.broadcast(params)

    def samples(self, params: PyTree, batch: Batch) -> list[str]:
        rows = zip(batch["text"], batch["labels"], self.predict(params, batch["text"]), strict=True)
        return [f"{text} (is {labels}, taken for {found})" for text, labels, found in rows]


def cross_entropies(logits: Float[Array, "*batch classes"], labels: Int[Array, "*batch"]) -> Float[Array, "*batch"]:
    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, logits.shape[-1])).sum(axis=-1)


def grouped(utterances: Sequence[Example], groups: Sequence[Sequence[str]]) -> tuple[list[Example], np.ndarray]:
    """The utterances whose trait is in one of the groups, and the number of each one's group."""
    number = {trait: index for index, traits in enumerate(groups) for trait in traits}
    kept = [utterance for utterance in utterances if utterance["trait"] in number]
    return kept, np.array([number[utterance["trait"]] for utterance in kept], np.int32)


def balanced_weights(
    groups: Int[np.ndarray, " utterances"], count: int, sampled: bool
) -> Float[np.ndarray, "utterances count"]:
    """For each persona, a weight of one on its own utterances, and as much weight in all on the others'.

    The paper samples as many of the others'. Spreading the weight over them all loses none.
    """
    own, random = groups[:, None] == np.arange(count), np.random.default_rng(0)
    weights = np.where(own, 1, own.sum(axis=0) / np.maximum((~own).sum(axis=0), 1)).astype(np.float32)
    if sampled:
        ranks = np.where(own, 2, random.random(own.shape)).argsort(axis=0).argsort(axis=0)
        weights = (own | (ranks < own.sum(axis=0))).astype(np.float32)
    return weights


def labelled(utterances: Sequence[Example], labels: np.ndarray, weights: np.ndarray) -> list[Example]:
    rows = zip(utterances, labels.astype(np.int32), weights.astype(np.float32), strict=True)
    return [{"text": utterance["text"], "labels": own, "weights": weight} for utterance, own, weight in rows]


def binary_examples(utterances: Sequence[Example], groups: Sequence[Sequence[str]], sampled: bool) -> list[Example]:
    kept, numbers = grouped(utterances, groups)
    return labelled(kept, numbers[:, None] == np.arange(len(groups)), balanced_weights(numbers, len(groups), sampled))
