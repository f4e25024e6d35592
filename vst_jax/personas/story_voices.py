"""The voices that the model-written corpus has stories in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vst_jax.errors import UserError
from vst_jax.personas.table import VOICE_PRESETS, Personas


class Voice(NamedTuple):
    """A voice, as `vst voices` describes it."""

    description: str
    traits: list[str]  # Its nearest traits of Image-Chat. It is offered only while they are on the allow-list.


VOICES = {
    "boastful": Voice("Takes the credit for everything, and puts no one down.", VOICE_PRESETS["boastful"]),
    "doubtful": Voice("Is not sure that any of this was a good idea.", VOICE_PRESETS["doubtful"]),
    "lively": Voice("Is thrilled by all of it.", VOICE_PRESETS["lively"]),
    "deadpan": Voice("Reports the facts, briefly, and is unmoved.", VOICE_PRESETS["deadpan"]),
    "patriotic": Voice("Is proud of the country and its ways.", VOICE_PRESETS["patriotic"]),
    "childlike": Voice("Tells it as a small child would.", ["youthful"]),
    "curious": Voice("Wonders how and why, and asks.", ["curious"]),
    "grateful": Voice("Feels lucky, and gives thanks.", ["appreciative"]),
    "nostalgic": Voice("Is reminded of long ago.", ["sentimental"]),
}


def table(names: Sequence[str]) -> Personas:
    """Returns the table of a model that learns these voices."""
    for name in names:
        if name not in VOICES:
            raise UserError(f"--config.data.voices has {name!r}; choose from {', '.join(VOICES)}")
    no_vectors = np.zeros((len(names), 0), np.float32)
    return Personas(list(names), [VOICES[name].traits for name in names], no_vectors, np.zeros(0, np.float32))


def describe(name: str, personas: Personas) -> str:
    """Returns a line about one of a model's voices."""
    if name in VOICES:
        return VOICES[name].description
    return f"Learned from Image-Chat's {', '.join(personas.traits[personas.names.index(name)])} speakers."
