"""Tells screenshots and photographed papers from the photos that a story can be about."""

import functools
import re
from pathlib import Path

import numpy as np
import safetensors.numpy
from jaxtyping import Bool, Float

from vst_jax.concepts.tagger import unit
from vst_jax.config import SIGLIP
from vst_jax.config.model_names import same_model

DOCUMENTS = (
    "a screenshot",
    "a screenshot of a phone",
    "a screenshot of a web page",
    "a photo of a document",
    "a page of text",
    "a photo of a receipt",
    "a photo of a ticket",
)
PHOTOS = (
    "a photo",
    "a holiday photo",
    "a photo of people",
    "a photo of a place",
    "a photo of a sign",
    "a photo of food",
    "a photo of an object",
)
# This holds `TextEmbedder(SIGLIP, "float32")`'s vector under each of those texts, so that telling needs no text tower.
VECTORS = Path(__file__).with_name("documents.safetensors")
_MIN_COSINE = 0.04  # A document is at least this near to one of its texts. Photos stay below 0.02.
_SCREENSHOT_NAME = re.compile(
    r"screen[-_ ]?(shot|cap)|bildschirmfoto|capture d.e\W?cran|capture d.écran|captura de|schermafbeelding", re.I
)


def is_named_a_screenshot(path: Path) -> bool:
    """Says whether a file has the name that a phone or a desktop gives to a screenshot."""
    return bool(_SCREENSHOT_NAME.match(path.name))


def are_documents(features: Float[np.ndarray, "photos width"], siglip: str) -> Bool[np.ndarray, " photos"]:
    """Says which photos are of a screen or a paper, from the features of the checkpoint that `siglip` names.

    With any checkpoint but the one that the vectors are for, none is.
    """
    if not same_model(siglip, SIGLIP):
        return np.zeros(len(features), bool)
    as_document, as_photo = ((unit(features) @ _vectors(texts).T).max(axis=1) for texts in (DOCUMENTS, PHOTOS))
    return as_document > np.maximum(as_photo, _MIN_COSINE)


@functools.cache
def _vectors(texts: tuple[str, ...]) -> Float[np.ndarray, "texts width"]:
    stored = safetensors.numpy.load_file(VECTORS)
    return unit(np.stack([stored[text] for text in texts]))
