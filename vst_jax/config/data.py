"""The settings of `vst prepare`."""

import dataclasses
from typing import Annotated, Literal, get_args

from pydantic import NonNegativeFloat, PositiveInt

from vst_jax.config.settings import RESUMABLE, BaseModelName, EarlierModelPath, Settings, Share, differences

Split = Literal["train", "val", "test"]
Dtype = Literal["float32", "bfloat16"]
SPLITS: tuple[str, ...] = get_args(Split)
SIGLIP = "google/siglip-base-patch16-224"
WINDOW = 5  # A model sees this many photos at once, since a VIST story has five.


@dataclasses.dataclass(kw_only=True)
class DataConfig(Settings):
    """All that prepared data depends on, by default as in Chen et al. (2021). Recipes that agree here share data."""

    backbone: BaseModelName = "microsoft/resnet-152"  # The SigLIP or ResNet that gives the photo features.
    siglip: BaseModelName = SIGLIP  # The SigLIP that gives the tags and the word embeddings.
    bert: BaseModelName = ""  # The BERT that gives the persona vectors, and the classifiers' word pieces.
    dtype: Dtype = "bfloat16"  # The type of those models' matrix products.
    image_chat: bool = False  # Also prepare Image-Chat's utterances, which personas are learned from.
    written: bool = False  # Learn from the model-written corpus, in place of VIST's training and validation stories.
    voices: tuple[str, ...] = ()  # The voices of that corpus that are learned. Stories in any other are left out.
    caption_splits: tuple[Split, ...] = ()  # The splits in which captions may stand in for a photo with no file.
    lexicon_from: EarlierModelPath = ""  # A model folder whose words and graph are used, in place of learning them.

    tags: PositiveInt = 10  # The number of tags for each photo; the paper calls them seed concepts.
    tag_min_count: PositiveInt = 8  # A word is a tag if the captions of this many training photos use it.
    tag_prior: NonNegativeFloat = 0.5  # The weight of a tag's log frequency, beside its standardised cosine.
    # If this is above zero, a tag's vector moves towards the training photos whose captions use it. Its own embedding
    # then counts as this many photos.
    tag_examples: NonNegativeFloat = 0.0

    candidates: PositiveInt = 100  # K, the number of candidate concepts for each photo.
    min_count: PositiveInt = 5  # A word is a concept if the training stories use it this often.
    conceptnet: bool = True  # Expand the tags along ConceptNet's edges.
    associations: bool = False  # Expand the tags along associations that are learned from the training stories.
    ranked: bool = False  # Keep the K strongest candidates, where the paper keeps K at random.
    context_weight: NonNegativeFloat = 0.1  # How much the other photos' tags add to a candidate's strength.

    # A word names a visible thing if captions use it at least this many times as often as stories do.
    visible_ratio: NonNegativeFloat = 2.5
    other_word_rarity: Annotated[Share, RESUMABLE] = 0.1  # The rarity of a content word that is no concept.


def feature_differences(was: DataConfig, now: DataConfig) -> str:
    """Describes the differences that make one model's parts useless on other data, or returns ""."""
    comparable = dataclasses.replace(now, lexicon_from=was.lexicon_from, image_chat=was.image_chat, written=was.written)
    return differences(was, comparable, "config.data")
