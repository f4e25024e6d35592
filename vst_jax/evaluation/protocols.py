"""`vst evaluate`: which story is held to which references, and the scores."""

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

MAX_TOKENS = 2000  # Of a story; VIST's longest has under 400. ROUGE-L and METEOR take time by its square.


def _group(stories: Sequence[Told], protocol: str, flag: str) -> dict[str, list[Told]]:
    groups = collections.defaultdict(list)
    for story in stories:
        if protocol == "challenge" and story.photos is None:
            raise UserError(f"{flag}: the challenge protocol needs each story's photos, and this layout has none")
        sequence = f" (photos {' '.join(story.photos or ())})" if protocol == "challenge" else ""
        groups[story.album_id + sequence].append(story)
    return groups


def _tokenised(story: Told) -> str:
    tokens = tokenise(cleaned(story.text or "", f"album {story.album_id}"))
    if len(tokens) > MAX_TOKENS:
        raise UserError(f"album {story.album_id}: a story of {len(tokens)} tokens is past the limit of {MAX_TOKENS}")
    return " ".join(tokens)


def _concept_metrics(told: list[Told], references: list[list[str]]) -> dict[str, metrics.Metric]:
    """Recall over all gold words, as `concept_*`, and the paper's, over the gold candidates, as `candidate_*`."""
    if not any(story.concepts for story in told):
        return {}
    picked = [set(concepts_in(" ".join(story.concepts or ()))) for story in told]
    gold = [[set(concepts_in(text)) for text in own] for own in references]
    found = metrics.concept_overlap("concept", picked, gold)
    if all(story.candidates is not None for story in told):
        # A selector that may go beyond the candidates gets credit for what it finds there.
        pools = [words.union(story.candidates or ()) for words, story in zip(picked, told, strict=True)]
        within = [[words & pool for words in own] for own, pool in zip(gold, pools, strict=True)]
        found |= metrics.concept_overlap("candidate", picked, within)
    return found


def evaluate(
    predictions: Sequence[Told], references: Sequence[Told], protocol: str = "album", with_meteor: bool = True
) -> dict[str, Any]:
    """Scores the first story of each album, or of each photo sequence, against all its references."""
    predictions, references = matched(predictions, references)
    predicted, gold = _group(predictions, protocol, "--predictions"), _group(references, protocol, "--references")
    if unknown := [key for key in predicted if key not in gold]:
        hint = "" if references[0].story_id else "; if these are story ids, give VIST's own files as the references"
        raise UserError(f"--references has no story for {len(unknown)} predicted albums: {some_of(unknown)}{hint}")
    if blank := [key for key in predicted if not all(story.text and story.text.strip() for story in gold[key])]:
        raise UserError(f"--references has an empty story for albums {some_of(blank)}")
    if missing := [key for key in gold if key not in predicted]:
        message = "%d of the %d in the references have no prediction, and are not scored: %s"
        logging.getLogger(__name__).warning(message, len(missing), len(gold), some_of(missing))

    told = [stories[0] for stories in predicted.values()]
    own = [list(map(_tokenised, gold[key])) for key in predicted]
    result: dict[str, Any] = {"protocol": protocol, "stories": len(told)}
    if all(story.caption_photos is not None for story in told):
        result["photos"] = sum(len(story.photos or ()) for story in told)
        result["caption_photos"] = sum(story.caption_photos or 0 for story in told)
    found = {}
    if any(story.text is not None for story in told):
        texts = list(map(_tokenised, told))
        found = metrics.overlap(texts, own) | metrics.distinct(texts)
        scores = meteor(texts, own) if with_meteor else None
        result["meteor"] = scores and (statistics.fmean(scores[1]) if protocol == "challenge" else scores[0])
    found |= _concept_metrics(told, own)
    return result | metrics.summary(found) | {"missing": missing}
