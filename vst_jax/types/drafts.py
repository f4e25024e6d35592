"""What a writer is asked for, and what it gives back."""

import dataclasses

from vst_jax.types.options import Concepts, Options
from vst_jax.types.plans import Plan
from vst_jax.types.windows import Window

Passages = list[str]  # One draft of a window's story, with a passage for each photo.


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
    texts: list[Passages]
