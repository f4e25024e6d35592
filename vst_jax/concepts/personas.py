"""Personas: named sets of Image-Chat's traits."""

import difflib
import re
from collections.abc import Sequence

from vst_jax.errors import UserError

# C1 to C5 of Prabhumoye et al. (2019).
PRESETS = {
    "boastful": "arrogant conceited egocentric lazy money-minded narcissistic pompous resentful".split(),
    "doubtful": "skeptical paranoid".split(),
    "lively": "energetic enthusiastic exciting happy vivacious excitable".split(),
    "deadpan": "bland uncreative".split(),
    "patriotic": ["patriotic"],
}


def plain_name(name: str) -> str:
    """Lower-cased and without its gloss: `Conceited (Arrogant, Egotistical)` is `conceited`."""
    return " ".join(re.sub(r"\(.*", "", name).casefold().split())


def find(name: str, names: Sequence[str]) -> int:
    """The place of a persona that a user named."""
    if not names:
        raise UserError(f"persona {name!r}: this model was trained without personas")
    if plain_name(name) in names:
        return names.index(plain_name(name))
    nearest = difflib.get_close_matches(plain_name(name), names, 5, 0)
    raise UserError(
        f"persona {name!r}: this model has no such; the nearest of its {len(names)} are {', '.join(nearest)}"
    )
