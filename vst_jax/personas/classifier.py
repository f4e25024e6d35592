"""Classifiers of Image-Chat's utterances, as a component: a binary one for each persona, or one for all clusters."""

import functools
from collections.abc import Callable, Sequence
from typing import override

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Float, Int

from vst_jax.backbones import pretrained
from vst_jax.components import BatchInfo, Component, Environment, Lengths, Losses, Rngs, Stage
from vst_jax.config import ClassifierConfig
from vst_jax.parallel import hosts
from vst_jax.parallel.padding import bucket, map_by_length, padded
from vst_jax.personas.labelling import LabelledText
from vst_jax.personas.text_cnn import Classifiers
from vst_jax.types.trees import AnyArray, Params

_PROBE_WEIGHT = 0.002  # The weight of an example against the penalty on a linear classifier's coefficients.
_LENGTHS = (16, 24, 48)  # A text is padded to one of these numbers of word pieces, or cut to the last.
_BATCH_SIZES = (16, 64)


class ClassifierInputs(struct.PyTreeNode):
    """A batch of labelled texts."""

    pieces: Int[AnyArray, "batch length"]
    labels: Int[AnyArray, "batch classifiers"]
    weights: Float[AnyArray, "batch classifiers"]


def cross_entropies(logits: Float[Array, "*batch classes"], labels: Int[AnyArray, "*batch"]) -> Float[Array, "*batch"]:
    """Returns the cross-entropy of each label. The labels may be broadcast against the logits."""
    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, logits.shape[-1])).sum(axis=-1)


class Classifier(Component[ClassifierConfig, LabelledText, ClassifierInputs, Params]):
    """Several text classifiers that are trained side by side."""

    def __init__(self, environment: Environment, count: int, classes: int = 2, stage: str = "classifier") -> None:
        """Makes `count` classifiers of `classes` classes each, whose stage of training has the name `stage`."""
        super().__init__(environment.recipe.classifier, environment)
        self._stage = stage
        self._bert = pretrained.bert(environment.recipe.data.bert, self.dtype)
        self._tokenizer = self._bert.tokenizer()
        empty_text = self._tokenizer.encode("").ids
        brackets = (empty_text[0], empty_text[-1])
        self.module = Classifiers(self.config, self._bert.module, count, classes, self.dtype, brackets)

    @override
    def stages(self) -> list[Stage]:
        return [Stage(self._stage, self.config.schedule)]

    @functools.cached_property
    def constants(self) -> Params:
        """As much of BERT as the classifiers read."""
        if self.config.reads == "plain":
            return {}
        layer_count = self.config.layers if self.config.reads == "encoder" else 0
        layers = [f"layers_{index}" for index in range(layer_count)]
        needed = {name: params for name, params in self._bert.params().items() if name in layers or "_" not in name}
        return {"bert": pretrained.cast_matrices(needed, self.dtype)}

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Returns the word pieces of each text."""
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    @override
    def lengths(self, examples: Sequence[LabelledText]) -> list[Lengths]:
        return [Lengths(len(pieces)) for pieces in self.encode([example.text for example in examples])]

    @property
    @override
    def max_target_length(self) -> int:
        return _LENGTHS[-1]

    @override
    def inputs(self, examples: Sequence[LabelledText], batch: BatchInfo) -> ClassifierInputs:
        pieces = self.encode([example.text for example in examples])
        return ClassifierInputs(
            pieces=padded(pieces, bucket(batch.lengths.target, _LENGTHS)),
            labels=np.stack([example.labels for example in examples]),
            weights=np.stack([example.weights for example in examples]),
        )

    @override
    def init(self, key: Array, inputs: ClassifierInputs) -> Params:
        def init_without_bert(key: Array) -> Params:
            params = self.module.init(key, inputs.pieces)["params"]
            return {name: value for name, value in params.items() if name != "bert"}

        return jax.jit(init_without_bert)(key)

    def bind(self, params: Params, constants: Params, rngs: Rngs | None = None) -> Classifiers:
        """Returns the Flax module with these parameters, ready to be called."""
        return self.module.bind({"params": params | constants}, rngs=rngs)

    @override
    def loss(self, params: Params, constants: Params, inputs: ClassifierInputs, rngs: Rngs) -> Losses:
        """Returns the loss of Eq. 1, with its missing minus sign."""
        logits = self.bind(params, constants, rngs)(jnp.asarray(inputs.pieces))
        weights = jnp.asarray(inputs.weights)
        return Losses((cross_entropies(logits, inputs.labels) * weights).sum(axis=1), weights.sum(axis=1))

    def _compile(self, method: Callable[[Classifiers, Array], Array]) -> Callable[..., Array]:
        return self.environment.devices.compile_rows(lambda weights, pieces: method(self.bind(*weights), pieces))

    @functools.cached_property
    def _compiled_logits(self) -> Callable[..., Array]:
        return self._compile(Classifiers.__call__)

    def _map_texts(self, compiled: Callable[..., Array], params: Params, texts: Sequence[str]) -> np.ndarray:
        devices = self.environment.devices
        weights = devices.replicate((params, self.constants))

        def run(pieces: np.ndarray) -> np.ndarray:
            return np.asarray(devices.map_rows(compiled, weights, pieces, _BATCH_SIZES))

        return map_by_length(run, self.encode(texts), _LENGTHS)

    def predict(self, params: Params, texts: Sequence[str]) -> Int[np.ndarray, "texts classifiers"]:
        """Returns each classifier's class for each text."""
        return self._map_texts(self._compiled_logits, params, texts).argmax(axis=-1)

    @override
    def warm_start(self, params: Params, training: Sequence[LabelledText]) -> Params:
        """Starts each binary CNN on an encoder as the best linear classifier of the states' mean.

        From zero, a few hundred steps of Adam on so few examples end several points short of that.
        """
        if self.config.reads != "encoder" or self.module.classes != 2:
            return params
        from sklearn.linear_model import LogisticRegression

        means = self._map_texts(self._compile(Classifiers.means), params, [example.text for example in training])
        centre = means.mean(axis=0)
        spread = means.std(axis=0) + 1e-6
        all_labels = np.stack([example.labels for example in training], axis=1)
        all_weights = np.stack([example.weights for example in training], axis=1)
        output_layer = params["cnn"]["out"]
        for index, (labels, weights) in enumerate(zip(all_labels, all_weights, strict=True)):
            probe = LogisticRegression(max_iter=300)
            probe.fit((means - centre) / spread, labels, _PROBE_WEIGHT * weights / weights.mean())
            coefficients = probe.coef_[0] / spread
            output_layer["kernel"][index, : len(centre), 1] = coefficients
            output_layer["bias"][index, 1] = probe.intercept_[0] - coefficients @ centre
        return hosts.broadcast(params)

    @override
    def preview(self, params: Params, examples: Sequence[LabelledText]) -> list[str]:
        predictions = self.predict(params, [example.text for example in examples])
        return [
            f"{example.text} (is {example.labels}, taken for {predicted})"
            for example, predicted in zip(examples, predictions, strict=True)
        ]
