"""What a writer is asked for, and what it gives back."""

import dataclasses
from typing import NamedTuple

from vst_jax.types.options import Concepts, Options
from vst_jax.types.plans import Plan
from vst_jax.types.windows import Window

Passages = list[str]  # A passage for each photo.


class Draft(NamedTuple):
    """One telling of a window's story."""

    passages: Passages
    title: str = ""  # Only a writer of titles gives one, and only for the window that opens the story.


@dataclasses.dataclass(frozen=True)
class Request:
    """All that a writer knows of a story that it is to write."""

    window: Window
    concepts: Concepts  # The plan.
    options: Options


@dataclasses.dataclass(frozen=True)
class Drafts:
    """A window, its plan, and the drafts that were written from them. Every draft has passed the filter."""

    window: Window
    plan: Plan
    texts: list[Draft]
