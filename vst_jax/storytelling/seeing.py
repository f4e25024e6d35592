"""Turns a user's photos into the features, and any captions and occasion, that a model was trained on."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vst_jax.backbones import weights
from vst_jax.concepts import tagger
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.concepts.occasions import Occasions
from vst_jax.data.embedders import PhotoEmbedder
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.parallel.devices import Devices
from vst_jax.photos.blank import shows_nothing
from vst_jax.photos.reading import Photo
from vst_jax.storytelling.captioner import Captioner
from vst_jax.text import prose
from vst_jax.types.stories import Seen


class Decoded(NamedTuple):
    """An album whose photos have been read."""

    photos: list[Photo]
    pixels: dict[str, list[np.ndarray]]  # Each photo, as each of the model's backbones takes it.
    shown: list[int]  # The places of the photos that show something.
    captions: list[str]  # Those that are known already, or none.


class Vision:
    """A model's backbone and its SigLIP, which are often one network, and any captioner."""

    def __init__(self, model: ModelFolder, lexicon: Lexicon, captioner_dtype: str, devices: Devices) -> None:
        if not model.takes_photos:
            raise UserError("this model learned from --features or --tags files, which new photos do not have")
        self._config = model.recipe.data
        self._lexicon = lexicon
        roles = {self._config.backbone: "backbone", self._config.siglip: "siglip"}
        for name, role in roles.items():
            weights.check(name, model.fingerprints, role)
        self._embedders = {name: PhotoEmbedder(name, self._config.dtype, devices) for name in roles}
        captioner = model.recipe.captioner
        self._captioner = Captioner(captioner, captioner_dtype, devices) if captioner.base else None
        self._occasions = Occasions.of(model.parts)
        self._occasion_config = model.recipe.occasion

    def decode(self, photos: list[Photo], known_captions: Sequence[str] = ()) -> Decoded:
        """Reads an album's photos, and so refuses any that is damaged."""
        pixels = {name: embedder.pixels(photos) for name, embedder in self._embedders.items()}
        shown = [place for place, photo in enumerate(pixels[self._config.siglip]) if not shows_nothing(photo)]
        return Decoded(photos, pixels, shown, [prose.cleaned(caption, "a caption") for caption in known_captions])

    def see(self, albums: Sequence[Decoded]) -> list[Seen]:
        """Returns each album's features, captions and occasion. The photos of all albums share their batches."""
        ends = np.cumsum([len(album.photos) for album in albums])[:-1]
        vectors = {
            name: np.split(embedder.embed_pixels([row for album in albums for row in album.pixels[name]]), ends)
            for name, embedder in self._embedders.items()
        }
        to_caption = [album.photos[place] for album in albums if not album.captions for place in album.shown]
        new_captions = iter(self._captioner(to_caption) if self._captioner else ())
        all_seen = []
        for index, album in enumerate(albums):
            siglip = tagger.centred(vectors[self._config.siglip][index], self._lexicon.siglip_centre)
            features = tagger.centred(vectors[self._config.backbone][index], self._lexicon.photo_centre)
            occasion = self._occasions.guess(siglip[album.shown], self._occasion_config)
            seen = Seen(album.photos, features, siglip, album.shown, occasion=occasion)
            if self._captioner:
                captions = album.captions or seen.by_photo([next(new_captions) for _ in album.shown], blank="")
                seen = dataclasses.replace(seen, captions=captions)
            all_seen.append(seen)
        return all_seen
