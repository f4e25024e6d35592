"""Pairs each story with its references and scores it, for `vst evaluate`."""

import collections
import logging
import statistics
from collections.abc import Sequence
from typing import Any

from vst_jax.errors import UserError, some_of
from vst_jax.evaluation import metrics
from vst_jax.evaluation.layouts import Told
from vst_jax.evaluation.matching import matched
from vst_jax.evaluation.meteor import meteor
from vst_jax.text.lemmas import concepts_in
from vst_jax.text.prose import cleaned
from vst_jax.text.treebank import tokenise

_logger = logging.getLogger(__name__)

# ROUGE-L and METEOR take time by the square of a story's length. VIST's longest story has under 400 tokens.
MAX_TOKENS = 2000


def evaluate(
    predictions: Sequence[Told], references: Sequence[Told], protocol: str = "album", with_meteor: bool = True
) -> dict[str, Any]:
    """Scores the first story of each album, or of each photo sequence, against all its references.

    Args:
        predictions: A system's stories, its concepts, or both.
        references: People's stories.
        protocol: "album" to score by album, or "challenge" to score by photo sequence.
        with_meteor: Whether to run METEOR, which needs Java.

    Returns:
        What was scored, each metric with its interval, and under "missing" the albums that have no prediction.
    """
    predictions, references = matched(predictions, references)
    predicted = _group(predictions, protocol, "--predictions")
    gold = _group(references, protocol, "--references")
    _check_references(predicted, gold, have_story_ids=bool(references[0].story_id))
    missing = [key for key in gold if key not in predicted]
    if missing:
        message = "%d of the %d in the references have no prediction, and are not scored: %s"
        _logger.warning(message, len(missing), len(gold), some_of(missing))

    stories = [group[0] for group in predicted.values()]
    reference_texts = [_tokenised(gold[key]) for key in predicted]
    result: dict[str, Any] = {"protocol": protocol, "stories": len(stories)}
    result |= _photo_counts(stories)

    scores: dict[str, metrics.Metric] = {}
    if any(story.text is not None for story in stories):
        texts = _tokenised(stories)
        scores |= metrics.overlap(texts, reference_texts)
        scores |= metrics.distinct(texts)
        result["meteor"] = _meteor_score(texts, reference_texts, protocol) if with_meteor else None
    scores |= _concept_metrics(stories, reference_texts)
    return result | metrics.summary(scores) | {"missing": missing}


def _group(stories: Sequence[Told], protocol: str, flag: str) -> dict[str, list[Told]]:
    """Returns the stories of each album or photo sequence, under a key that can name it in a message."""
    groups = collections.defaultdict(list)
    for story in stories:
        key = story.album_id
        if protocol == "challenge":
            if story.photos is None:
                raise UserError(f"{flag}: the challenge protocol needs each story's photos, and this layout has none")
            key += f" (photos {' '.join(story.photos)})"
        groups[key].append(story)
    return groups


def _check_references(predicted: dict[str, list[Told]], gold: dict[str, list[Told]], have_story_ids: bool) -> None:
    """Refuses references that have no story, or an empty one, for something that was predicted."""
    unknown = [key for key in predicted if key not in gold]
    if unknown:
        hint = "" if have_story_ids else "; if these are story ids, give VIST's own files as the references"
        raise UserError(f"--references has no story for {len(unknown)} predicted albums: {some_of(unknown)}{hint}")
    blank = [key for key in predicted if any(_is_blank(story) for story in gold[key])]
    if blank:
        raise UserError(f"--references has an empty story for albums {some_of(blank)}")


def _is_blank(story: Told) -> bool:
    return not story.text or story.text.isspace()


def _tokenised(stories: Sequence[Told]) -> list[str]:
    """Returns each story's tokens, joined by spaces."""
    texts = []
    for story in stories:
        where = f"album {story.album_id}"
        tokens = tokenise(cleaned(story.text or "", where))
        if len(tokens) > MAX_TOKENS:
            raise UserError(f"{where}: a story of {len(tokens)} tokens is past the limit of {MAX_TOKENS}")
        texts.append(" ".join(tokens))
    return texts


def _photo_counts(stories: Sequence[Told]) -> dict[str, int]:
    """Returns how many photos there were, and how many of them were captions, if every story says so."""
    if any(story.caption_photos is None for story in stories):
        return {}
    return {
        "photos": sum(len(story.photos or ()) for story in stories),
        "caption_photos": sum(story.caption_photos or 0 for story in stories),
    }


def _meteor_score(texts: list[str], references: list[list[str]], protocol: str) -> float | None:
    scores = meteor(texts, references)
    if scores is None:
        return None
    corpus_score, story_scores = scores
    return statistics.fmean(story_scores) if protocol == "challenge" else corpus_score


def _concept_metrics(stories: list[Told], references: list[list[str]]) -> dict[str, metrics.Metric]:
    """Returns scores over all gold words, as `concept_*`, and the paper's, over gold candidates, as `candidate_*`."""
    if not any(story.concepts for story in stories):
        return {}
    picked = [set(concepts_in(" ".join(story.concepts or ()))) for story in stories]
    gold = []
    for texts in references:
        gold.append([set(concepts_in(text)) for text in texts])
    scores = metrics.concept_overlap("concept", picked, gold)
    if any(story.candidates is None for story in stories):
        return scores

    gold_candidates = []
    for story, picked_words, gold_sets in zip(stories, picked, gold, strict=True):
        # A selector that may go beyond the candidates gets credit for what it finds there.
        candidates = picked_words.union(story.candidates or ())
        gold_candidates.append([words & candidates for words in gold_sets])
    return scores | metrics.concept_overlap("candidate", picked, gold_candidates)
