"""Turns a user's photos into the features, and any captions and occasion, that a model was trained on."""

import dataclasses
from collections.abc import Sequence

from vst_jax.backbones import weights
from vst_jax.concepts import tagger
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.concepts.occasions import Occasions
from vst_jax.data.embedders import PhotoEmbedder
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.photos.blank import shows_nothing
from vst_jax.photos.reading import Photo
from vst_jax.storytelling.captioner import Captioner
from vst_jax.text import prose
from vst_jax.types.stories import Seen


class Vision:
    """A model's backbone and its SigLIP, which are often one network, and any captioner."""

    def __init__(self, model: ModelFolder, lexicon: Lexicon, captioner_dtype: str) -> None:
        if not model.takes_photos:
            raise UserError("this model learned from --features or --tags files, which new photos do not have")
        self._config = model.recipe.data
        self._lexicon = lexicon
        roles = {self._config.backbone: "backbone", self._config.siglip: "siglip"}
        for name, role in roles.items():
            weights.check(name, model.fingerprints, role)
        self._embedders = {name: PhotoEmbedder(name, self._config.dtype) for name in roles}
        captioner = model.recipe.captioner
        self._captioner = Captioner(captioner, captioner_dtype) if captioner.base else None
        self._occasions = Occasions.of(model.parts)
        self._occasion_config = model.recipe.occasion

    def see(self, photos: list[Photo], known_captions: Sequence[str] = ()) -> Seen:
        """Returns the photos' features, captions and occasion, and which of the photos show anything."""
        config = self._config
        pixels = {name: embedder.pixels(photos) for name, embedder in self._embedders.items()}
        vectors = {name: embedder.embed_pixels(pixels[name]) for name, embedder in self._embedders.items()}
        shown = [place for place, photo in enumerate(pixels[config.siglip]) if not shows_nothing(photo)]
        siglip = tagger.centred(vectors[config.siglip], self._lexicon.siglip_centre)
        features = tagger.centred(vectors[config.backbone], self._lexicon.photo_centre)
        seen = Seen(
            photos, features, siglip, shown, occasion=self._occasions.guess(siglip[shown], self._occasion_config)
        )
        if not self._captioner:
            return seen
        captions = [prose.cleaned(caption, "a caption") for caption in known_captions]
        if not captions:
            captions = seen.by_photo(self._captioner([photos[place] for place in shown]), blank="")
        return dataclasses.replace(seen, captions=captions)
