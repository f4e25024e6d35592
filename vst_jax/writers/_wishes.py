"""What a plan, a user's words and a voice do to a writer's logits."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from vst_jax.arrays import Float
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.concepts.steering import MAX_INCLUDED
from vst_jax.config import WINDOW
from vst_jax.decoding.rules import Nudges
from vst_jax.errors import UserError
from vst_jax.models.layers import MASKED
from vst_jax.parallel import bucket, padded

Spell = Callable[[str], list[int]]  # A word's output tokens, after a space; -1 for one that cannot be written.
_NUDGES = (64, 1024)  # A passage.
_PIECES = 4  # Of a word that is asked for.
_GUIDANCE = 2.0  # At a strength of one.
_PLAUSIBLE = 5.0  # How far below the best a token's log-probability may be, for a voice to raise it.


def nudges(
    spell: Spell,
    lexicon: Lexicon,
    plans: list[list[list[str]]],
    boost: float,
    included: list[list[list[str]]],
    excluded: list[list[str]],
) -> Nudges:
    """`plans` and `included` hold each story's words for each photo, and `excluded` each story's words.

    A writer says common words unasked, so a planned word's boost goes by its rarity.
    """

    def whole_tokens(forms: Iterable[str]) -> list[int]:
        return [row[0] for row in map(spell, forms) if len(row) == 1]

    required, passages = np.full((len(plans), WINDOW, MAX_INCLUDED, _PIECES), -1, np.int32), []
    for story, plan in enumerate(plans):
        for photo, words in enumerate(included[story]):
            rows = list(map(spell, words))
            if bad := [word for word, row in zip(words, rows, strict=True) if -1 in row or len(row) > _PIECES]:
                raise UserError(f"include: this model cannot spell {bad[0]!r}")
            required[story, photo, : len(rows)] = padded(rows, _PIECES)
        banned = whole_tokens(form for word in excluded[story] for form in (word, word.title(), word.upper()))
        for words in plan + [[]] * (WINDOW - len(plan)):
            boosted = {
                token: (boost * lexicon.rarity(word), number)
                for number, word in enumerate(words, 1)
                for token in whole_tokens(lexicon.all_forms(word))
            }
            passages.append(boosted | dict.fromkeys(banned, (MASKED, 0)))
    shape = len(plans), WINDOW, bucket(max(map(len, passages)), _NUDGES)
    tokens = padded(list(map(list, passages)), shape[-1]).reshape(shape)
    values = np.array([[*own.values(), *[(0, 0)] * shape[-1]][: shape[-1]] for own in passages], np.float32)
    arrays: Any = tokens, values[..., 0].reshape(shape), values[..., 1].reshape(shape).astype(np.int32), required
    return Nudges(*arrays)


def guided(logits: Float[Array, "2*rows outputs"], strength: Float[Array, " rows"]) -> Float[Array, "rows outputs"]:
    """Classifier-free guidance, from the rows with the voice and then the same without it."""
    voiced, plain = jnp.split(jax.nn.log_softmax(logits), 2)
    gain = _GUIDANCE * strength[:, None] * (voiced - plain)
    likely = voiced > voiced.max(axis=-1, keepdims=True) - _PLAUSIBLE
    return plain + jnp.where(likely, gain, jnp.minimum(gain, 0))
