"""The recipes of the six models of Prabhumoye et al. (2019), and the classifiers that its Table 2 compares."""

import dataclasses

from vst_jax.config import ClassifierConfig, DataConfig, DecodingConfig, Recipe, Schedule
from vst_jax.papers.sizes import is_slice, with_captions_for_photos
from vst_jax.selectors.none import NoSelectorConfig
from vst_jax.writers.glocal.config import GlocalConfig, Variant

SYSTEMS = ("glocal", "mpp", "lepc", "lepd", "sepc", "sepd")  # The persona-blind one comes first.
BASE_SYSTEM = "glocal"  # A researcher's own selector or writer takes the place of this one's.
_BERT = "google-bert/bert-base-uncased"
_BERT_WIDTH = 768


def classifiers() -> dict[str, ClassifierConfig]:
    """Returns the paper's CNN, and two that read BERT and so do better on few utterances."""
    on_bert = ClassifierConfig(personas="paper", negatives="weighted", width=32, filters=32)
    return {
        "plain": ClassifierConfig(personas="paper", width=64, filters=50),
        "embeddings": dataclasses.replace(on_bert, reads="embeddings", schedule=Schedule(4.0, 32, 2e-3)),
        "encoder": dataclasses.replace(on_bert, reads="encoder", schedule=Schedule(1.0, 32, 1e-4)),
    }


def system(persona: Variant, size: str) -> Recipe:
    """Returns the recipe of Glocal with one way of giving it a persona, at the size "paper" or "slice"."""
    writer = GlocalConfig(persona=persona)
    if persona == "sepd":
        writer.embedding = _BERT_WIDTH
    recipe = Recipe(
        # No concept is selected, so the graph is learned from the stories, and ConceptNet is not needed.
        data=DataConfig(image_chat=True, bert=_BERT, conceptnet=False, associations=True, ranked=True),
        selector=NoSelectorConfig(),
        classifier=classifiers()["plain"],
        writer=writer,
        decoding=DecodingConfig(method="counted", repeat_penalty=5.0),  # This is how GLACNet decodes.
    )
    if not is_slice(size):
        return recipe
    schedule = Schedule(6.0, 32, 4e-3, validate_every=2.0)
    return dataclasses.replace(
        recipe,
        checkpoint_every=200,
        data=with_captions_for_photos(recipe.data),
        classifier=classifiers()["embeddings"],
        writer=dataclasses.replace(writer, width=192, dropout=0.2, feature_noise=1.0, schedule=schedule),
    )
