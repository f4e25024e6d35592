"""The public API."""

import itertools
import numbers
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Never, Self

import numpy as np

from vst_jax.backbones import weights
from vst_jax.concepts import tagger
from vst_jax.config.settings import check_number
from vst_jax.data import batches
from vst_jax.data.embedders import PhotoEmbedder
from vst_jax.errors import UserError, check_keywords
from vst_jax.formats.model_folder import STARTER
from vst_jax.photos.albums import Album, list_album
from vst_jax.photos.blank import shows_nothing
from vst_jax.photos.reading import Photo
from vst_jax.pipeline import Draft, Pipeline
from vst_jax.storage.files import PathLike
from vst_jax.storytelling.choosing import freshest
from vst_jax.storytelling.steering import Steering, Words, plain_words
from vst_jax.text import safety
from vst_jax.types.stories import Seen, StoryRecord

MAX_SAMPLES = 64
_KEYWORDS = ("persona", "seed", "include", "exclude", "strength")
BLANK_PASSAGE = "This photo shows nothing."


class Story(StoryRecord):
    def _repr_html_(self) -> str:
        from vst_jax.report.pages import story_fragment

        return story_fragment(self)


class Storyteller:
    """Tells stories for photos: `Storyteller.load().tell("holiday/").text`."""

    def __init__(self, model: Pipeline) -> None:
        if not model.model.takes_photos:
            raise UserError("this model learned from --features or --tags files, which new photos do not have")
        self._pipeline, data = model, model.model.recipe.data
        for name, role in {data.backbone: "backbone", data.siglip: "siglip"}.items():
            weights.check(name, model.model.fingerprints, role)
        self._embedders = {name: PhotoEmbedder(name, data.dtype) for name in {data.backbone, data.siglip}}

    @classmethod
    def load(cls, model: PathLike | None = None, **decoding: Any) -> Self:
        """Opens a model folder, or the bundled model. Base models are fetched on first use.

        `decoding` overrides the model's own settings, as in `method="beam"` or `temperature=0.9`.
        """
        return cls(Pipeline.load(STARTER if model is None else model, **decoding))

    @property
    def personas(self) -> list[str]:
        """The names that `persona` takes."""
        return self._pipeline.writer.personas.offered

    def tell(
        self,
        photos: Album,
        persona: str | None = None,
        seed: int = 0,
        *,
        include: Words = (),
        exclude: Words = (),
        strength: float | None = None,
        **unknown: Never,
    ) -> Story:
        """A story for paths, a folder, PIL images or arrays. The same seed gives the same story.

        Each word or phrase to `include` goes to the photo that it fits best or, as in "cake@2", to the one named.
        `strength` is that of the persona, from 0 to 4.
        """
        check_keywords(unknown, _KEYWORDS)
        return self.tell_many([photos], persona, seed, include=include, exclude=exclude, strength=strength)[0]

    def tell_many(
        self, albums: Iterable[Album], persona: str | None = None, seed: int = 0, **options: Any
    ) -> list[Story]:
        """A story for each album, in batches. It takes the keywords of `tell`."""
        if isinstance(albums, str) or not isinstance(albums, Iterable):
            raise UserError(f"tell_many takes a list of albums; for one album, such as {albums}, call tell")
        listed = list(map(list_album, albums))  # Any wrong name is found before the long work.
        return [stories[0] for stories in self._tell(map(self._see, listed), persona, seed, 1, **options)]

    def tell_samples(
        self, photos: Album, samples: int, persona: str | None = None, seed: int = 0, **options: Any
    ) -> list[Story]:
        """Several different stories for one album, from one plan. It takes the keywords of `tell`."""
        check_number("samples", samples, int, 1, MAX_SAMPLES)
        return next(self._tell([self._see(list_album(photos))], persona, seed, samples, **options))

    def retell(
        self,
        story: Story,
        persona: str | None = None,
        seed: int = 0,
        *,
        tau: float | None = None,
        plan: Sequence[Words] | None = None,
        **options: Any,
    ) -> Story:
        """Tells a story's album again, without the work on its photos. It takes the keywords of `tell`.

        With `tau`, the plan is the largest clique at that τ. Or `plan` gives each photo's concepts outright.
        """
        if not isinstance(story, StoryRecord):
            raise UserError(f"retell takes a story that tell returned, not {type(story).__name__}")
        self._pipeline.lexicon.check_features(story.seen.features)
        if tau is not None and not (isinstance(tau, numbers.Real) and 0 < float(tau) <= 1):
            raise UserError(f"tau must lie above 0 and at most at 1, not {tau}")
        if plan is not None and (
            isinstance(plan, str) or not isinstance(plan, Sized) or len(plan) != len(story.sentences)
        ):
            raise UserError(f"plan must have a list of words for each of the {len(story.sentences)} photos")
        words = plan and [plain_words(own, "plan") for own in plan]
        if unsaid := [word for own in words or () for word in own if safety.offends(word)]:
            raise UserError(f"plan: {unsaid[0]!r} is a word that the model never uses")
        return next(self._tell([story.seen], persona, seed, 1, tau, words, **options))[0]

    def _see(self, photos: list[Photo]) -> Seen:
        lexicon, data = self._pipeline.lexicon, self._pipeline.model.recipe.data
        pixels = {name: embedder.pixels(photos) for name, embedder in self._embedders.items()}
        vectors = {name: embedder.embed_pixels(pixels[name]) for name, embedder in self._embedders.items()}
        return Seen(
            photos,
            tagger.centred(vectors[data.backbone], lexicon.photo_centre),
            tagger.centred(vectors[data.siglip], lexicon.siglip_centre),
            shown=[place for place, own in enumerate(pixels[data.siglip]) if not shows_nothing(own)],
        )

    def _tell(
        self,
        albums: Iterable[Seen],
        persona: str | None,
        seed: int,
        samples: int,
        tau: float | None = None,
        plan: Any = None,
        /,
        include: Words = (),
        exclude: Words = (),
        strength: float | None = None,
        **unknown: Never,
    ) -> Iterator[list[Story]]:
        check_keywords(unknown, _KEYWORDS)
        pipeline, recipe = self._pipeline, self._pipeline.model.recipe
        personas = pipeline.writer.personas
        voice = pipeline.writer.usual_persona(seed) if persona is None else personas.row(persona)
        if strength is not None:
            check_number("strength", strength, float, 0, 4)
            if not (persona and recipe.writer.voices):
                raise UserError("strength needs a persona of a model with BART's voices")
        strength = recipe.decoding.strength if strength is None else strength
        common = {"persona": np.array(voice, np.int32), "strength": np.array(strength, np.float32), "tau": tau}
        steering, (albums, ahead) = Steering.parse(pipeline.lexicon, include, exclude), itertools.tee(albums)
        windows = (window | common for seen in ahead for window in self._windows(seen, steering, plan))
        groups = iter(lambda: list(itertools.islice(windows, pipeline.batch_size)), [])
        drafts = itertools.chain.from_iterable(pipeline.run(map(batches.collate, groups), seed, samples))
        for seen in albums:
            parts = list(itertools.islice(drafts, len(seen.windows)))
            told = _choose(parts, samples, recipe.ranking.heard)
            name = personas.names[voice] if voice >= 0 else None
            yield [_story(seen, parts, passages, name, steering.excluded) for passages in told]

    def _windows(self, seen: Seen, steering: Steering, plan: list[list[str]] | None) -> Iterator[batches.Example]:
        lexicon, data = self._pipeline.lexicon, self._pipeline.model.recipe.data
        placed = steering.placed(lexicon.fits(seen.siglip), seen.shown)
        tags = steering.seeded(lexicon.tag(seen.siglip, data, steering.excluded_ids), placed)
        for places, roles in seen.windows:
            arrays = {"features": seen.features[places], "seen": seen.siglip[places], "tags": tags[places]}
            yield batches.filled(arrays | {"roles": np.array(roles, np.int32)}) | {
                "first_photo": np.array(places[0]),
                "included": [placed[place] for place in places],
                "excluded": steering.excluded,
                "plan": plan and [plan[place] for place in places],
            }


def _choose(windows: list[Draft], samples: int, penalty: float) -> list[list[str]]:
    """The passages of each sample. A window's are chosen to repeat neither the story so far nor an earlier sample."""
    stories: list[list[str]] = [[] for _ in range(samples)]
    for window in windows:
        left, scores, taken = list(window.samples), list(window.scores), list[str]()
        for story in stories:
            best = freshest(left, scores, story + taken, penalty)
            scores.pop(best)
            taken += (passages := left.pop(best))
            story += passages
    return stories


def _story(seen: Seen, windows: list[Draft], passages: list[str], persona: str | None, excluded: list[str]) -> Story:
    """Puts the windows together. A blank photo gets a passage that says so, and no tags or concepts."""
    maps = [window.plan.maps for window in windows]
    sentences = dict(zip(seen.shown, passages, strict=True))
    tags = dict(zip(seen.shown, (own for window in windows for own in window.tags), strict=True))
    concepts = dict(zip(seen.shown, (own for window in windows for own in window.plan.concepts), strict=True))
    places = range(len(seen.photos))
    return Story(
        sentences=[sentences.get(place, BLANK_PASSAGE) for place in places],
        tags=[tags.get(place, []) for place in places],
        concepts=[concepts.get(place, []) for place in places],
        persona=persona,
        maps=maps if len(maps) > 1 else next(iter(maps), None),
        seen=seen,
        excluded=excluded,
    )
