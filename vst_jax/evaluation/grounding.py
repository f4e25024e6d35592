"""Measures how well a story's sentences fit its photos, with SigLIP."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vst_jax.concepts.tagger import unit
from vst_jax.config import SIGLIP
from vst_jax.data import features
from vst_jax.data.embedders import PhotoEmbedder, TextEmbedder
from vst_jax.evaluation.metrics import Metric, mean_of_means, prose_sentences


def metric(texts: Sequence[str], files: Sequence[Sequence[Path]]) -> Metric:
    """Returns the mean cosine of a sentence with the one of its story's photos that it fits best.

    As in GROOViST (Surikuchi et al. 2023), a sentence may tell any of the photos. A story with no files does not count,
    and one with no sentence scores zero.

    Args:
        texts: The tokenised stories.
        files: Each story's photos.
    """
    stories = [prose_sentences(text) if own else [] for text, own in zip(texts, files, strict=True)]
    all_files = {str(path): path for own in files for path in own}
    photo_vectors = features.embed_files(PhotoEmbedder(SIGLIP, "float32"), all_files)
    all_sentences = (sentence for sentences in stories for sentence in sentences)
    text_vectors = features.embed_texts(TextEmbedder(SIGLIP, "float32"), all_sentences)
    scores = []
    for sentences, paths in zip(stories, files, strict=True):
        photos = [unit(photo_vectors[str(path)]) for path in paths if str(path) in photo_vectors]
        fits = [np.max(np.dot(photos, unit(text_vectors[sentence]))) for sentence in sentences if photos]
        scores.append([0.0] if photos and not sentences else fits)
    return mean_of_means(scores)
