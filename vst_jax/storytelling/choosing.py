"""Chooses an album's stories among the ranked drafts of its windows, and puts each together."""

import itertools
from collections.abc import Sequence

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import RankingConfig
from vst_jax.storytelling.arguments import AlbumOptions
from vst_jax.storytelling.ranking import Scored, ngrams
from vst_jax.text.tokenizer import words_and_sentence_ends
from vst_jax.types.drafts import Draft, Drafts, Passages
from vst_jax.types.stories import Seen, StoryRecord

BLANK_PASSAGE = "This photo shows nothing."


class Story(StoryRecord):
    """A story with the reasons for it. In a notebook it shows itself beside its photos."""

    def _repr_html_(self) -> str:
        from vst_jax.report.pages import story_fragment

        return story_fragment(self)


def _phrases(passages: Sequence[str], order: int) -> list[tuple[str, ...]]:
    return [phrase for passage in passages for phrase in ngrams(words_and_sentence_ends(passage), order)]


def freshest(drafts: Sequence[Scored], earlier: Sequence[str], config: RankingConfig) -> Scored:
    """Returns the best draft, once each has paid for the passages and phrases that the `earlier` passages have too."""
    earlier_phrases = set(_phrases(earlier, config.heard_order))

    def worth(draft: Scored) -> float:
        phrases = _phrases(draft.passages, config.heard_order)
        share_heard = sum(phrase in earlier_phrases for phrase in phrases) / max(len(phrases), 1)
        passages_heard = sum(passage in earlier for passage in draft.passages)
        return draft.score - config.heard * (passages_heard + share_heard)

    return max(drafts, key=worth)


def choose(ranked: Sequence[Sequence[Scored]], count: int, config: RankingConfig) -> list[Draft]:
    """Returns `count` stories of an album, with one draft from each window, which differ while the drafts last.

    A draft is chosen to repeat neither its story so far, nor what an earlier story took for the same window.
    """
    stories = [Draft([]) for _ in range(count)]
    for drafts in ranked:
        remaining = list(drafts)
        taken: Passages = []
        for index, story in enumerate(stories):
            best = freshest(remaining, story.passages + taken, config)
            # The same text may have been drawn twice, and is told again only if nothing else is left.
            remaining = [draft for draft in remaining if draft.passages != best.passages] or list(drafts)
            taken.extend(best.passages)
            stories[index] = Draft(story.passages + best.passages, story.title or best.title)
    return stories


def assemble(
    seen: Seen,
    all_drafts: Sequence[Drafts],
    chosen: Draft,
    lexicon: Lexicon,
    persona: str | None,
    options: AlbumOptions,
) -> Story:
    """Returns the story of an album with the chosen text. A blank photo gets a passage that says so, and no words."""
    sentences = seen.by_photo(chosen.passages, BLANK_PASSAGE)
    title = chosen.title
    included = [entry.phrase for entry in options.steering.included]
    if options.mending:
        sentences = [kept or new for kept, new in zip(options.mending.kept, sentences, strict=True)]
        title = options.mending.title
        included = list(dict.fromkeys(itertools.chain(*options.mending.included, included)))
    maps = [drafts.plan.maps for drafts in all_drafts]
    return Story(
        sentences=sentences,
        tags=seen.by_photo([tags for drafts in all_drafts for tags in lexicon.decode_rows(drafts.window.tags)], []),
        concepts=seen.by_photo([words for drafts in all_drafts for words in drafts.plan.concepts], []),
        persona=persona,
        title=title or None,
        maps=maps if len(maps) > 1 else next(iter(maps), None),
        seen=seen,
        about=options.about,
        excluded=options.steering.excluded,
        included=included,
        strength=options.strength,
    )
