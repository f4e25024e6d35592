"""Turns a user's photos into the features, and any captions, that a model was trained on."""

from vst_jax.backbones import weights
from vst_jax.concepts import tagger
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.data.embedders import PhotoEmbedder
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.photos.blank import shows_nothing
from vst_jax.photos.reading import Photo
from vst_jax.storytelling.captioner import Captioner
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

    def see(self, photos: list[Photo]) -> Seen:
        """Returns the photos' features and captions, and which of the photos show anything."""
        config = self._config
        pixels = {name: embedder.pixels(photos) for name, embedder in self._embedders.items()}
        vectors = {name: embedder.embed_pixels(pixels[name]) for name, embedder in self._embedders.items()}
        shown = [place for place, photo in enumerate(pixels[config.siglip]) if not shows_nothing(photo)]
        return Seen(
            photos,
            features=tagger.centred(vectors[config.backbone], self._lexicon.photo_centre),
            siglip=tagger.centred(vectors[config.siglip], self._lexicon.siglip_centre),
            shown=shown,
            captions=self._captions(photos, shown),
        )

    def _captions(self, photos: list[Photo], shown: list[int]) -> list[str]:
        """Returns a caption for each photo, which is "" for a blank one, or no captions if there is no captioner."""
        if not self._captioner:
            return []
        by_place = dict(zip(shown, self._captioner([photos[place] for place in shown]), strict=True))
        return [by_place.get(place, "") for place in range(len(photos))]
