"""The public API."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from vst_jax.concepts import personas, tagger
from vst_jax.concepts.plan import Maps
from vst_jax.config import WINDOW
from vst_jax.data import batches
from vst_jax.data.embedders import PhotoEmbedder
from vst_jax.data.photos import Album, Photo, list_album
from vst_jax.errors import UserError
from vst_jax.files import PathLike
from vst_jax.model_folder import STARTER
from vst_jax.pipeline import Draft, Pipeline

MAX_SAMPLES = 64


@dataclasses.dataclass(frozen=True)
class Story:
    """Each list has an entry for each photo."""

    photos: list[str | None]  # None for a photo that was given as an image or an array.
    sentences: list[str]
    tags: list[list[str]]
    concepts: list[list[str]]
    persona: str | None
    # None for a selector other than MCSM. Past five photos, a list with one record for each window.
    maps: Maps | list[Maps | None] | None = dataclasses.field(repr=False, compare=False)

    @property
    def text(self) -> str:
        return " ".join(self.sentences)

    def __str__(self) -> str:
        return self.text


class Storyteller:
    """Tells stories for photos: `Storyteller.load().tell("holiday/").text`."""

    def __init__(self, model: Pipeline) -> None:
        if not model.model.takes_photos:
            raise UserError("this model learned from --features or --tags files, which new photos do not have")
        self._pipeline, data = model, model.model.recipe.data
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
        return self._pipeline.writer.personas

    def tell(self, photos: Album, persona: str | None = None, seed: int = 0) -> Story:
        """A story for paths, a folder, PIL images or arrays. The same seed gives the same story."""
        return self.tell_many([photos], persona, seed)[0]

    def tell_many(self, albums: Iterable[Album], persona: str | None = None, seed: int = 0) -> list[Story]:
        """A story for each album, in batches."""
        if isinstance(albums, str | os.PathLike):
            raise UserError(f"tell_many takes a list of albums; for the one album {albums}, call tell")
        return [stories[0] for stories in self._tell(albums, persona, seed, 1)]

    def tell_samples(self, photos: Album, samples: int, persona: str | None = None, seed: int = 0) -> list[Story]:
        """Several stories for one album, from one plan."""
        if not 1 <= samples <= MAX_SAMPLES:
            raise UserError(f"samples must lie between 1 and {MAX_SAMPLES}, not {samples}")
        return next(self._tell([photos], persona, seed, samples))

    def _tell(self, albums: Iterable[Album], persona: str | None, seed: int, samples: int) -> Iterator[list[Story]]:
        voice = self._pipeline.writer.usual_persona(seed) if persona is None else personas.find(persona, self.personas)
        listed = [list_album(album) for album in albums]
        windows = (
            window | {"persona": np.array(voice, np.int32)} for photos in listed for window in self._windows(photos)
        )
        groups = iter(lambda: list(itertools.islice(windows, self._pipeline.batch_size)), [])
        drafts = itertools.chain.from_iterable(self._pipeline.run(map(batches.collate, groups), seed, samples))
        for photos in listed:
            parts = list(itertools.islice(drafts, -(-len(photos) // WINDOW)))
            yield [
                _join(photos, parts, sample, self.personas[voice] if voice >= 0 else None) for sample in range(samples)
            ]

    def _windows(self, photos: list[Photo]) -> list[batches.Example]:
        """The album in even windows of at most five photos, each padded to five."""
        lexicon, data = self._pipeline.lexicon, self._pipeline.model.recipe.data
        vectors = {name: embedder(photos) for name, embedder in self._embedders.items()}
        features = tagger.centred(vectors[data.backbone], lexicon.photo_centre)
        seen = tagger.centred(vectors[data.siglip], lexicon.siglip_centre)
        tags = tagger.tag(seen, lexicon.embeddings, lexicon.tag_counts, data.tag_prior, data.tags)
        windows = []
        for window in np.array_split(np.arange(len(photos)), -(-len(photos) // WINDOW)):
            padding = ((0, WINDOW - len(window)), (0, 0))
            windows.append(
                {
                    "features": np.pad(features[window], padding),
                    "tags": np.pad(tags[window], padding, constant_values=-1),
                    "photo_mask": np.arange(WINDOW) < len(window),
                }
            )
        return windows


def _join(photos: list[Photo], windows: list[Draft], sample: int, persona: str | None) -> Story:
    maps = [window.plan.maps for window in windows]
    return Story(
        photos=[os.fspath(photo) if isinstance(photo, str | os.PathLike) else None for photo in photos],
        sentences=[passage for window in windows for passage in window.samples[sample]],
        tags=[tags for window in windows for tags in window.tags],
        concepts=[words for window in windows for words in window.plan.concepts],
        persona=persona,
        maps=maps[0] if len(maps) == 1 else maps,
    )
