"""Pairs each story with any references and photos, and scores it, for `vst evaluate` and `vst compare`."""

import collections
import dataclasses
import logging
import statistics
from collections.abc import Sequence
from typing import Any

from vst_jax.errors import UserError, some_of
from vst_jax.evaluation import metrics, own_album, photo_files
from vst_jax.evaluation.layouts import Told
from vst_jax.evaluation.matching import Case, matched, whole_stories
from vst_jax.evaluation.meteor import meteor
from vst_jax.storage.files import PathLike
from vst_jax.text.lemmas import concepts_in
from vst_jax.text.prose import cleaned
from vst_jax.text.treebank import tokenise

_logger = logging.getLogger(__name__)

# ROUGE-L and METEOR take time by the square of a story's length. VIST's longest story has under 400 tokens.
MAX_TOKENS = 2000


@dataclasses.dataclass(frozen=True)
class Measured:
    """Each metric's statistics for some stories, and what else is known of them."""

    keys: list[str]  # The album, or the sequence of photos, that each row of the statistics is for.
    metrics: dict[str, metrics.Metric]
    facts: dict[str, Any]  # How many stories and photos there were, and the METEOR of them all.
    story_meteors: list[float] | None = None

    def summary(self) -> dict[str, Any]:
        """Returns the facts, and each metric with its interval."""
        return self.facts | metrics.summary(self.metrics)

    def by_story(self) -> list[dict[str, Any]]:
        """Returns each story's own scores. Dist-n has none, since it is a measure of the whole corpus."""
        columns = {name: metric.by_story() for name, metric in self.metrics.items() if not name.startswith("dist_")}
        if self.story_meteors:
            columns["meteor"] = list(self.story_meteors)
        rows = enumerate(self.keys)
        return [{"id": key} | {name: column[row] for name, column in columns.items()} for row, key in rows]


def evaluate(
    predictions: Sequence[Told], references: Sequence[Told], protocol: str = "album", with_meteor: bool = True
) -> dict[str, Any]:
    """Returns what was scored, each metric with its interval, and under "missing" the albums with no prediction.

    The arguments are those of `cases_of` and `measure`.
    """
    cases, missing = cases_of(predictions, references, protocol)
    return measure(cases, protocol, with_meteor).summary() | {"missing": missing}


def cases_of(
    predictions: Sequence[Told], references: Sequence[Told], protocol: str = "album"
) -> tuple[dict[str, Case], list[str]]:
    """Returns the first story of each album or photo sequence, and the keys of the references that have no story.

    Args:
        predictions: A system's stories, its concepts, or both.
        references: People's stories, or none.
        protocol: "album" to score by album, or "challenge" to score by photo sequence.
    """
    if not references:
        predicted = _group(whole_stories(predictions), protocol, "--predictions")
        return {key: Case(group[0], []) for key, group in predicted.items()}, []
    predictions, references = matched(predictions, references)
    predicted = _group(predictions, protocol, "--predictions")
    gold = _group(references, protocol, "--references")
    _check_references(predicted, gold, have_story_ids=bool(references[0].story_id))
    missing = [key for key in gold if key not in predicted]
    if missing:
        message = "%d of the %d in the references have no prediction, and are not scored: %s"
        _logger.warning(message, len(missing), len(gold), some_of(missing))
    return {key: Case(group[0], gold[key]) for key, group in predicted.items()}, missing


def measure(
    cases: dict[str, Case], protocol: str = "album", with_meteor: bool = True, photos: PathLike | None = None
) -> Measured:
    """Scores some stories by every metric that there is enough for.

    Args:
        cases: The stories, by their keys.
        protocol: The protocol that gave those keys.
        with_meteor: Whether to run METEOR, which needs Java.
        photos: The folder of the stories' photos. With it come grounding and coherence, which run base models.
    """
    stories = [case.story for case in cases.values()]
    references = [tokenised(case.references) for case in cases.values()]
    has_text = any(story.text is not None for story in stories)
    texts = tokenised(stories)
    facts: dict[str, Any] = {"protocol": protocol, "stories": len(stories)} | _photo_counts(stories)
    scores: dict[str, metrics.Metric] = {}
    story_meteors = None
    if not has_text and (photos or not all(references)):
        raise UserError("--predictions: has concepts and no stories, so it can be scored against --references alone")
    if has_text and all(references):
        scores |= metrics.overlap(texts, references)
        facts["meteor"] = None
        if found := with_meteor and meteor(texts, references):
            corpus_meteor, story_meteors = found
            facts["meteor"] = statistics.fmean(story_meteors) if protocol == "challenge" else corpus_meteor
        scores |= own_album.metric("own_album", [concepts_in(text) for text in texts], references)
    if has_text:
        scores |= metrics.distinct(texts) | metrics.repetition(texts)
    if photos:
        from vst_jax.evaluation import coherence, grounding  # These bring JAX, which scoring otherwise does without.

        files = photo_files.of_cases(list(cases.values()), photos)
        facts["stories_with_photos"] = sum(map(bool, files))
        scores |= {"grounding": grounding.metric(texts, files), "coherence": coherence.metric(texts)}
    if all(references):
        scores |= _concept_metrics(stories, references)
    return Measured(list(cases), scores, facts, story_meteors)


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


def tokenised(stories: Sequence[Told]) -> list[str]:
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


def _concept_metrics(stories: list[Told], references: list[list[str]]) -> dict[str, metrics.Metric]:
    """Returns scores over all gold words, as `concept_*`, and the paper's, over gold candidates, as `candidate_*`."""
    if not any(story.concepts for story in stories):
        return {}
    picked = [set(concepts_in(" ".join(story.concepts or ()))) for story in stories]
    gold = []
    for texts in references:
        gold.append([set(concepts_in(text)) for text in texts])
    scores = metrics.concept_overlap("concept", picked, gold) | own_album.metric(
        "concept_own_album", picked, references
    )
    if any(story.candidates is None for story in stories):
        return scores

    gold_candidates = []
    for story, picked_words, gold_sets in zip(stories, picked, gold, strict=True):
        # A selector that may go beyond the candidates gets credit for what it finds there.
        candidates = picked_words.union(story.candidates or ())
        gold_candidates.append([words & candidates for words in gold_sets])
    return scores | metrics.concept_overlap("candidate", picked, gold_candidates)
