"""What one page works on: its photos, their order and their story. The model does one job at a time."""

import dataclasses
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from vst_jax.errors import UserError, describe
from vst_jax.photos.albums import Picked
from vst_jax.photos.folders import MAX_PHOTOS
from vst_jax.storytelling.choosing import Story
from vst_jax.storytelling.storyteller import Storyteller
from vst_jax.text import prose

_TAKEN_OUT = "taken out by you"
_log = logging.getLogger(__name__)


class Worker:
    """The one thread that runs the model, for all pages."""

    def __init__(self, teller: Storyteller) -> None:
        self.teller = teller
        self.is_warming_up = False
        self._thread = ThreadPoolExecutor(1)

    def submit(self, job: Callable[[], object]) -> None:
        """Runs a job after those that are waiting."""
        self._thread.submit(job)

    def warm_up(self) -> None:
        """Tells a story for a picture of noise, so that the weights are loaded and the programs compiled."""
        self.is_warming_up = True
        try:
            self.teller.tell(np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8))
        finally:
            self.is_warming_up = False

    def close(self) -> None:
        """Drops the waiting jobs, and lets the running one end."""
        self._thread.shutdown(cancel_futures=True)


class Workspace:
    """A page's album and story. The page knows a photo by a number alone, and so can ask for no other file."""

    def __init__(self, worker: Worker, folder: Path, takes_uploads: bool) -> None:
        self._worker = worker
        self._teller = worker.teller
        self._folder = folder
        self.takes_uploads = takes_uploads
        self._numbers: dict[str, int] = {}
        self._paths: list[str] = []
        self._ranks: dict[str, int] = {}  # Each photo's place in the folder's own order.
        self._picked = Picked([])
        self.story: Story | None = None
        self._arriving: dict[int, str] | None = None  # The passages so far, while a story is told.
        self._seed = -1  # Each telling and each redoing takes the next.
        self._has_own_words = False
        self._doing = ""
        self._error = ""

    def path(self, number: int) -> str:
        """Returns the file of a photo that the page has been shown."""
        if not 0 <= number < len(self._paths):
            raise UserError(f"there is no photo {number}")
        return self._paths[number]

    def start(self, doing: str, job: Callable[[], None], needs_model: bool = True) -> None:
        """Does a job at once, or has the worker do it. What it is doing, and any error, are in the state."""
        if self._doing:
            raise UserError("the last job is not done yet")
        self._doing = doing
        self._error = ""

        def run() -> None:
            try:
                job()
            except (UserError, OSError) as error:
                self._error = describe(error)
            except Exception as error:
                _log.exception("The job failed.")
                self._error = f"{type(error).__name__}: {describe(error)}"
            finally:
                self._arriving = None
                self._doing = ""

        if needs_model:
            self._worker.submit(run)
        else:
            run()

    def pick(self, count: int | None = None) -> None:
        """Picks photos from the folder anew."""
        if not self._folder.is_dir():
            raise UserError("there are no photos to pick from")
        picked = self._teller.pick(self._folder, count)
        for path in map(str, [*picked.photos, *picked.left_out]):
            if path not in self._numbers:
                self._numbers[path] = len(self._paths)
                self._paths.append(path)
        self._ranks = {path: rank for rank, path in enumerate(picked.days)}
        self._picked = picked

    def arrange(self, numbers: list[int]) -> None:
        """Makes the album these photos, in this order."""
        paths = list(dict.fromkeys(map(self.path, numbers)))
        if not 1 <= len(paths) <= MAX_PHOTOS:
            raise UserError(f"a story takes 1 to {MAX_PHOTOS} photos")
        reasons = self._picked.left_out | {str(photo): _TAKEN_OUT for photo in self._picked.photos}
        left_out = {path: reason for path, reason in reasons.items() if path not in paths}
        self._picked = Picked(list(paths), self._picked.days, left_out)

    def tell(self, about: str, persona: str | None) -> None:
        """Tells a new story for the album. The earlier one stays if that fails."""
        if not self._picked.photos:
            raise UserError("there are no photos to tell")

        def show(passages: dict[int, str]) -> None:
            self._arriving = passages

        show({})
        self._seed += 1
        self.story = self._teller.tell(self._picked, persona, self._seed, about=about, watch=show)
        self._has_own_words = False

    def redo(self, number: int) -> None:
        """Writes one passage again."""
        self._seed += 1
        self.story = self._teller.retell(self.told(), seed=self._seed, redo=[number])

    def edit(self, number: int, text: str) -> None:
        """Puts the user's own text in the place of one passage."""
        if not text.strip():
            raise UserError("a passage cannot be empty; to leave its photo out, take that out and tell the story again")
        self.story = self._teller.retell(self.told(), typed={number: text})
        self._has_own_words = True

    def rename(self, title: str) -> None:
        """Gives the story the user's own title."""
        self.story = dataclasses.replace(self.told(), title=prose.cleaned(title, "the title") or None)
        self._has_own_words = True

    def told(self) -> Story:
        """Returns the story, which must have been told."""
        if self.story is None:
            raise UserError("there is no story yet")
        return self.story

    def state(self) -> dict[str, object]:
        """Returns all that the page shows."""
        doing = self._doing  # This is read first, so that a state which is not busy has the job's results.
        picked = self._picked
        return {
            "busy": bool(doing),
            "doing": "Loading and compiling the model…" if self._worker.is_warming_up else doing,
            "error": self._error,
            "folder": None if self.takes_uploads else prose.cleaned(self._folder.absolute().name),
            "photos": [self._photo(photo) for photo in picked.photos],
            "left_out": [self._photo(path) | {"reason": reason} for path, reason in picked.left_out.items()],
            "story": self._story_state(),
            "has_own_words": self._has_own_words,
        }

    def _photo(self, path: object) -> dict[str, object]:
        name = prose.cleaned(Path(str(path)).name)
        return {"id": self._numbers[str(path)], "name": name, "rank": self._ranks.get(str(path), 0)}

    def _story_state(self) -> dict[str, object] | None:
        arriving = self._arriving
        story = self.story
        if arriving is not None:
            photos = enumerate(self._picked.photos, 1)
            passages = [self._photo(photo) | {"text": arriving.get(number, "")} for number, photo in photos]
            return {"arriving": True, "title": "", "passages": passages}
        if story is None:
            return None
        rows = zip(story.photos, story.sentences, story.headings, strict=True)
        passages = [self._photo(photo) | {"text": text, "heading": heading} for photo, text, heading in rows]
        return {"arriving": False, "title": story.title or "", "passages": passages}
