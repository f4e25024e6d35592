"""What models learn from: a story, and an utterance of Image-Chat."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Int

from vst_jax.types.options import NO_PERSONA
from vst_jax.types.windows import Window


@dataclasses.dataclass(frozen=True, kw_only=True)
class Example:
    """A window, and what was written for it. Each list has an entry for each photo."""

    story_id: str
    album_id: str
    photo_ids: list[str]
    is_caption: Bool[np.ndarray, " photos"]  # It marks the photos that their captions stand in for.
    window: Window
    passages: list[str]  # The text as prose.
    tokenised: list[str]  # The same text in VIST's lower-cased tokens, with spaces between them.
    gold: Bool[np.ndarray, "photos K"]  # It marks the candidates that each photo's passage uses.
    # A writer's mixture adds these two: the trained selector's plan as word ids, and the voice that the text is in.
    planned: Int[np.ndarray, "photos planned"]
    persona: int = NO_PERSONA
    # Only the written corpus has these three. The note and the texts have stand-ins for names.
    note: str = ""  # What the album's owner said of it.
    title: str = ""
    voice: str = ""  # The name of the voice that the text is in.

    def take(self, places: list[int]) -> "Example":
        """Returns the example of the photos at these places."""
        return dataclasses.replace(
            self,
            photo_ids=[self.photo_ids[place] for place in places],
            is_caption=self.is_caption[places],
            window=self.window.take(places),
            passages=[self.passages[place] for place in places],
            tokenised=[self.tokenised[place] for place in places],
            gold=self.gold[places],
            planned=self.planned[places],
            title=self.title if places[0] == 0 else "",
        )


@dataclasses.dataclass(frozen=True)
class Utterance:
    """One turn of an Image-Chat dialogue."""

    image: str  # The id of the photo that the dialogue is about.
    trait: str  # The speaker's personality trait, in lower case and without its gloss.
    text: str
