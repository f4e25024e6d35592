"""Checks the arguments of `Storyteller`'s methods against a model."""

import dataclasses
from collections.abc import Sequence, Sized
from typing import Never, Self, TypedDict, Unpack

from vst_jax.config.decoding import SampleCount, Strength
from vst_jax.config.settings import Probability, RandomSeed, parse_number
from vst_jax.errors import UserError, check_keywords
from vst_jax.pipeline import Pipeline
from vst_jax.storytelling.mending import Mending
from vst_jax.storytelling.steering import Steering, Words, parse_plan
from vst_jax.text import prose, safety
from vst_jax.types.options import Concepts, Options
from vst_jax.types.stories import StoryRecord
from vst_jax.writers.voices import voice_settings

MAX_NOTE_CHARACTERS = 200


class Keywords(TypedDict, total=False):
    """The keywords that `Storyteller.tell` describes, and that its other methods take too."""

    include: Words
    exclude: Words
    strength: float | None
    about: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class AlbumOptions:
    """The user's choices for an album, checked against a model."""

    seed: int
    samples: int
    persona: int
    strength: float | None  # With none, a voice is as strong as the model's settings say.
    steering: Steering
    about: str
    tau: float | None = None
    concepts: Concepts | None = None
    mending: Mending | None = None

    @classmethod
    def parse(
        cls,
        pipeline: Pipeline,
        persona: str | None,
        seed: int,
        samples: int,
        /,
        include: Words = (),
        exclude: Words = (),
        strength: float | None = None,
        about: str = "",
        **unknown: Never,
    ) -> Self:
        """Returns the options, or raises `UserError` for the first that is wrong."""
        check_keywords(unknown, ("persona", "seed", *Keywords.__annotations__))
        seed = parse_number(RandomSeed, seed, "the seed")
        if strength is not None:
            strength = parse_number(Strength, strength, "strength")
            if not (persona and voice_settings(pipeline.recipe.writer)):
                raise UserError("strength needs a persona of a model that has voices")
        writer = pipeline.writer
        steering = Steering.parse(pipeline.lexicon, include, exclude)
        return cls(
            seed=seed,
            samples=parse_number(SampleCount, samples, "samples"),
            persona=writer.default_persona(seed) if persona is None else writer.personas.row(persona),
            strength=strength,
            steering=steering,
            about=_parse_note(about, pipeline, steering.excluded),
        )

    @classmethod
    def to_mend(
        cls,
        pipeline: Pipeline,
        story: StoryRecord,
        mending: Mending,
        persona: str | None,
        seed: int,
        /,
        **keywords: Unpack[Keywords],
    ) -> Self:
        """Returns the options for mending a story, which are its own but for those that are given."""
        if (persona or keywords) and not any(mending.rejected):
            given = "persona" if persona else next(iter(keywords))
            raise UserError(f"{given} would change nothing, since there is no passage to redo")
        keywords.setdefault("about", story.about)
        keywords.setdefault("exclude", story.excluded)
        if not persona:
            keywords.setdefault("strength", story.strength)
        options = cls.parse(pipeline, persona or story.persona, seed, 1, **keywords)
        excluded = options.steering.excluded
        included = [[phrase for phrase in row if not prose.mentions(phrase, excluded)] for row in mending.included]
        mending = dataclasses.replace(mending, included=included)
        return dataclasses.replace(options, concepts=story.concepts, mending=mending)

    def with_plan(self, tau: float | None, plan: Sequence[Words] | None, photo_count: int) -> Self:
        """Returns these options with the user's own τ or plan, for an album of a given number of photos."""
        if plan is not None and (isinstance(plan, str) or not isinstance(plan, Sized) or len(plan) != photo_count):
            raise UserError(f"plan must have a list of words for each of the {photo_count} photos")
        concepts = self.concepts if tau is None else None
        if plan is not None:
            concepts = parse_plan(plan)
        return dataclasses.replace(self, tau=parse_number(Probability | None, tau, "tau"), concepts=concepts)


def _parse_note(about: object, pipeline: Pipeline, excluded: Sequence[str]) -> str:
    """Returns a user's note on one line, or refuses one that could not come into a story."""
    if not isinstance(about, str):
        raise UserError(f"about must be a text, not {about!r}")
    note = prose.cleaned(about, "about")
    if note and not pipeline.recipe.writer.takes_notes():
        raise UserError("about needs a model that was trained with notes, as the bundled ones were")
    if len(note) > MAX_NOTE_CHARACTERS:
        raise UserError(f"about has {len(note)} characters, and takes at most {MAX_NOTE_CHARACTERS}")
    refused = [*safety.insults_in(note), *(phrase for phrase in excluded if prose.mentions(note, [phrase]))]
    if refused:
        raise UserError(f"about: {refused[0]!r} is excluded, by you or as a word that the model never uses")
    if note:
        pipeline.naming(Options(about=note))  # Too many names are refused before the photos are seen.
    return note
