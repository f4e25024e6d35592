"""What a user asks of a story. Options travel beside the data, and never as its columns."""

import dataclasses
from collections.abc import Sequence

NO_PERSONA = -1
MAX_INCLUDED = 3  # One passage can be required to have this many words or phrases.
Concepts = list[list[str]]  # A list of words for each photo.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The user's choices, as they apply to one window."""

    seed: int = 0  # The window's own random seed, from `Window.derive_seed`.
    persona: int = NO_PERSONA  # A row of the writer's table of personas.
    strength: float = 1.0  # How strongly that voice is applied.
    about: str = ""  # What the user says of the album, such as names and the occasion.
    included: Sequence[Sequence[str]] = ()  # The phrases that each photo's passage must have, if any must.
    excluded: Sequence[str] = ()  # The words, in all their forms, and the phrases that the story must not have.
    # When a story is mended, these have an entry for each photo, and "" where the other has a passage.
    kept: Sequence[str] = ()  # The passages that stay word for word.
    rejected: Sequence[str] = ()  # The passages that are to be replaced.
    tau: float | None = None  # With this, the plan is the largest clique at that threshold.
    concepts: Concepts | None = None  # With this, the user gives the plan outright.
