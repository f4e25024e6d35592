"""Turns a user's photos into the features, and any captions and occasion, that a model was trained on."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from vst_jax.backbones import weights
from vst_jax.concepts import tagger
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.concepts.occasions import Occasions
from vst_jax.data.embedders import PhotoEmbedder
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.parallel.devices import Devices
from vst_jax.photos.albums import Picked
from vst_jax.photos.blank import shows_nothing
from vst_jax.storytelling.captioner import Captioner
from vst_jax.storytelling.chapters import divide_by_day
from vst_jax.storytelling.picking import Picker
from vst_jax.text import prose
from vst_jax.types.stories import Chapter, Seen


class Decoded(NamedTuple):
    """An album whose photos have been read."""

    album: Picked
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
        self.picker = Picker(self._embedders[self._config.siglip], self._config.siglip, lexicon.siglip_centre)
        captioner = model.recipe.captioner
        self.captioner = Captioner(captioner, captioner_dtype, devices) if captioner.base else None
        self._occasions = Occasions.of(model.parts)
        self._occasion_config = model.recipe.occasion
        self._lead_in = model.recipe.decoding.lead_in

    def decode(self, album: Picked, known_captions: Sequence[str] = ()) -> Decoded:
        """Reads an album's photos, and so refuses any that is damaged."""
        pixels = {name: embedder.pixels(album.photos) for name, embedder in self._embedders.items()}
        shown = [place for place, photo in enumerate(pixels[self._config.siglip]) if not shows_nothing(photo)]
        return Decoded(album, pixels, shown, [prose.cleaned(caption, "a caption") for caption in known_captions])

    def see(self, albums: Sequence[Decoded]) -> list[Seen]:
        """Returns each album's features, captions and occasions. The photos of all albums share their batches."""
        photos = [photo for decoded in albums for photo in decoded.album.photos]
        ends = np.cumsum([len(decoded.album.photos) for decoded in albums])[:-1]
        vectors = {
            name: np.split(embedder.cached(photos, [row for decoded in albums for row in decoded.pixels[name]]), ends)
            for name, embedder in self._embedders.items()
        }
        to_caption = [album.photos[place] for album, _, shown, known in albums if not known for place in shown]
        new_captions = iter(self.captioner(to_caption) if self.captioner else ())
        all_seen = []
        for index, (album, _, shown, known_captions) in enumerate(albums):
            siglip = tagger.centred(vectors[self._config.siglip][index], self._lexicon.siglip_centre)
            features = tagger.centred(vectors[self._config.backbone][index], self._lexicon.photo_centre)
            seen = Seen(
                album.photos,
                features,
                siglip,
                shown,
                occasion=self._occasions.guess(siglip[shown], self._occasion_config),
                chapters=self._chapters(album, siglip),
                left_out=album.left_out,
                lead_in=self._lead_in,
            )
            if self.captioner:
                captions = known_captions or seen.by_photo([next(new_captions) for _ in shown], blank="")
                seen = dataclasses.replace(seen, captions=captions)
            all_seen.append(seen)
        return all_seen

    def _chapters(self, album: Picked, siglip: Float[np.ndarray, "photos width"]) -> list[Chapter]:
        days = [album.days.get(str(photo)) for photo in album.photos] if album.days else []
        return [
            Chapter(title, places[0] + 1, self._occasions.guess(siglip[places], self._occasion_config))
            for title, places in divide_by_day(days)
        ]
