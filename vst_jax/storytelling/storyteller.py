"""The public API. Each call sees its photos, and `Storyteller._tell` then selects, writes and chooses."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Never, Self, Unpack

import numpy as np
from jaxtyping import Float, Int

from vst_jax.concepts import tagger
from vst_jax.config.settings import parse_number
from vst_jax.errors import UserError, describe
from vst_jax.formats.model_folder import STARTER
from vst_jax.parallel.devices import Devices, for_backend
from vst_jax.personas import story_voices
from vst_jax.photos.albums import Album, Picked, list_album
from vst_jax.photos.manifest import Entry
from vst_jax.pipeline import Pipeline, Task
from vst_jax.storage.files import PathLike
from vst_jax.storytelling.arguments import AlbumOptions, Keywords
from vst_jax.storytelling.choosing import Story, assemble, choose
from vst_jax.storytelling.mending import Mending, SavedStory
from vst_jax.storytelling.picking import PickCount
from vst_jax.storytelling.ranking import Ranker
from vst_jax.storytelling.seeing import Decoded, Vision
from vst_jax.storytelling.steering import Words
from vst_jax.text import prose
from vst_jax.types.drafts import Draft, Drafts
from vst_jax.types.options import MAX_INCLUDED, NO_PERSONA, Options
from vst_jax.types.stories import Seen, StoryRecord
from vst_jax.writers.lead_in import LeadIn

# `tell_each` gives each device albums of about this many photos at a time.
_CPU_BATCH_PHOTOS = 40
_ACCELERATOR_BATCH_PHOTOS = 320


class _Job(NamedTuple):
    entry: Entry
    decoded: Decoded
    options: AlbumOptions


class Storyteller:
    """Tells stories for photos, as in `Storyteller.load().tell("holiday/").text`."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._vision = Vision(pipeline.folder, pipeline.lexicon, pipeline.writer.dtype, pipeline.devices)
        self._ranker = Ranker(pipeline.lexicon, pipeline.recipe)

    @classmethod
    def load(
        cls,
        model: PathLike | None = None,
        *,
        selector: str | None = None,
        writer: str | None = None,
        devices: Devices | None = None,
        **decoding: object,
    ) -> Self:
        """Opens a model folder, or the bundled model. Base models are fetched on first use.

        Args:
            model: A model folder, its id on the Hugging Face hub, or the name of a bundled model: "default", which
                None stands for too, or "fast".
            selector: The model's selector as `package.module:Class`, if it is not part of vst_jax.
            writer: The model's writer in the same form.
            devices: Those to run on, such as `local_devices("jit")`. The default is this host's first.
            **decoding: Settings to use in place of the model's own, as in `method="beam"` or `temperature=0.9`.
        """
        folder = STARTER if model is None else model
        return cls(Pipeline.load(folder, devices, selector=selector, writer=writer, **decoding))

    @property
    def personas(self) -> list[str]:
        """The names of the voices that this model can tell a story in."""
        return self._pipeline.writer.personas.offered

    def describe(self, persona: str) -> str:
        """Returns a line about one of this model's voices."""
        return story_voices.describe(persona, self._pipeline.writer.personas)

    def pick(self, photos: Album | Picked, count: int | None = None) -> Picked:
        """Returns the photos that `tell` would tell, and the reasons why it would leave a folder's others out.

        Args:
            photos: A folder, or a list of photos, which may have a folder among them. Named photos all stay.
            count: How many to pick. By default that is all of a small folder, and 15 to 30 of a large one.
        """
        count = parse_number(PickCount | None, count, "pick")
        return photos if isinstance(photos, Picked) else self._vision.picker.pick(list_album(photos), count)

    def tell(
        self,
        photos: Album | Picked,
        persona: str | None = None,
        seed: int = 0,
        *,
        pick: int | None = None,
        about: str = "",
        include: Words = (),
        exclude: Words = (),
        strength: float | None = None,
        watch: Callable[[dict[int, str]], object] | None = None,
        **unknown: Never,
    ) -> Story:
        """Tells one story, with a passage for each photo.

        Args:
            photos: A folder, a list of paths, PIL images or arrays, or what `pick` returned.
            persona: The voice to tell it in, which is one of `personas`.
            seed: The same seed gives the same story.
            pick: How many of a folder's photos to tell.
            about: What the photos cannot show, such as "Priya's 40th, in Leeds". Its names come into the story.
            include: Words or phrases to work in. Each goes to the photo that it fits best or, as in "cake@2", to the
                one that it names.
            exclude: Words or phrases to keep out.
            strength: How strong the voice is, from 0 to 4.
            watch: This is called after each window with the passages so far, by the numbers of their photos.
        """
        options = AlbumOptions.parse(self._pipeline, persona, seed, 1, include, exclude, strength, about, **unknown)
        album = self.pick(photos, pick)
        if watch:
            return self._tell_watched(album, options, watch)
        [[story]] = self._tell([self._see(album)], [options])
        return story

    def tell_many(
        self,
        albums: Iterable[Album],
        persona: str | None = None,
        seed: int = 0,
        *,
        pick: int | None = None,
        **keywords: Unpack[Keywords],
    ) -> list[Story]:
        """Tells a story for each album, in batches. The other arguments are those of `tell`."""
        if isinstance(albums, str) or not isinstance(albums, Iterable):
            raise UserError(f"tell_many takes a list of albums; for one album, such as {albums}, call tell")
        options = AlbumOptions.parse(self._pipeline, persona, seed, 1, **keywords)
        listed = [list_album(album) for album in albums]  # Any wrong name is found before the long work.
        all_seen = [self._see(self.pick(album, pick)) for album in listed]
        return [story for [story] in self._tell(all_seen, [options] * len(listed))]

    def tell_each(
        self,
        entries: Iterable[Entry],
        persona: str | None = None,
        seed: int = 0,
        *,
        pick: int | None = None,
        **keywords: Unpack[Keywords],
    ) -> Iterator[tuple[Entry, Story | UserError]]:
        """Yields each album with its story, or with the reason that it has none. A bad album stops no other.

        Only a batch of albums is in memory at a time, and a bad one is yielded before the rest of its batch. The other
        arguments are those of `tell`.
        """
        # A mistake in the arguments is no one album's.
        AlbumOptions.parse(self._pipeline, persona, seed, 1, **keywords)
        parse_number(PickCount | None, pick, "pick")
        room = for_backend(_CPU_BATCH_PHOTOS, _ACCELERATOR_BATCH_PHOTOS) * self._pipeline.devices.count
        batch: list[_Job] = []
        for entry in entries:
            own: Keywords = keywords | {"about": entry.about} if entry.about else keywords
            try:
                options = AlbumOptions.parse(self._pipeline, entry.persona or persona, seed, 1, **own)
                batch.append(_Job(entry, self._vision.decode(self.pick(entry.photos, pick)), options))
            except (UserError, OSError) as error:
                yield entry, UserError(describe(error))
            if sum(len(job.decoded.album.photos) for job in batch) >= room:
                yield from self._tell_batch(batch)
                batch = []
        yield from self._tell_batch(batch)

    def _tell_batch(self, batch: list[_Job]) -> Iterator[tuple[Entry, Story | UserError]]:
        """Tells a batch's albums together or, if that fails, one by one, to find those that cannot be told."""
        albums = self._vision.see([job.decoded for job in batch]) if batch else []
        try:
            together = self._tell(albums, [job.options for job in batch])
        except UserError:
            together = []
        for job, seen, stories in itertools.zip_longest(batch, albums, together):
            try:
                yield job.entry, (stories or self._tell([seen], [job.options])[0])[0]
            except UserError as error:
                yield job.entry, error

    def tell_samples(
        self,
        photos: Album | Picked,
        samples: int,
        persona: str | None = None,
        seed: int = 0,
        *,
        pick: int | None = None,
        **keywords: Unpack[Keywords],
    ) -> list[Story]:
        """Tells `samples` different stories for one album, from one plan.

        If the model cannot write that many, some are repeated. The other arguments are those of `tell`.
        """
        options = AlbumOptions.parse(self._pipeline, persona, seed, samples, **keywords)
        [stories] = self._tell([self._see(self.pick(photos, pick))], [options])
        return stories

    def retell(
        self,
        story: Story,
        persona: str | None = None,
        seed: int = 0,
        *,
        redo: Iterable[int] | None = None,
        typed: Mapping[int, str] | None = None,
        tau: float | None = None,
        plan: Sequence[Words] | None = None,
        **keywords: Unpack[Keywords],
    ) -> Story:
        """Tells a story's album again, or mends some of its passages, without the work on its photos.

        With `redo` or `typed`, the title and the other passages stay word for word. The story then keeps its plan and
        what it included, and also its voice, note and exclusions unless others are given. Without them, nothing is kept
        of the first telling.

        Args:
            story: A story that this or a like model told.
            persona: As in `tell`.
            seed: As in `tell`.
            redo: The numbers of the photos, from 1, whose passages are to be written again.
            typed: Your own passages, by the numbers of their photos.
            tau: With this, the plan is the largest clique at that threshold.
            plan: With this, each photo has these concepts and no others.
            **keywords: The keywords of `tell`.
        """
        if not isinstance(story, StoryRecord):
            raise UserError(f"retell takes a story that tell returned, not {type(story).__name__}")
        self._pipeline.lexicon.check_features(story.seen.features)
        if redo is None and typed is None:
            options = AlbumOptions.parse(self._pipeline, persona, seed, 1, **keywords)
        else:
            mending = Mending.parse(story, () if redo is None else redo, {} if typed is None else typed)
            options = AlbumOptions.to_mend(self._pipeline, story, mending, persona, seed, **keywords)
        [[new_story]] = self._tell([story.seen], [options.with_plan(tau, plan, len(story.sentences))])
        if options.mending and story.maps and tau is None:  # These are what the kept plan came from.
            return dataclasses.replace(new_story, tags=story.tags, maps=story.maps)
        return new_story

    def reopen(self, saved: Mapping[str, object], photos: Album | None = None, source: str = "the story") -> Story:
        """Returns the story that `Story.to_dict` gave, or an edited copy, so that it can be mended or shown.

        Args:
            saved: The saved story. Its photos are embedded again, and its captions are used as they are.
            photos: Its photos, if they have moved or had no paths.
            source: What to call the story in a message about it, such as the name of its file.
        """
        story = SavedStory.read(saved, source)
        seen = self._see(Picked(story.album(photos, source), left_out=story.left_out), story.captions)
        unexplained = Story(
            sentences=story.sentences,
            tags=[],
            concepts=story.concepts,
            persona=story.persona,
            title=story.title,
            about=story.about,
            maps=None,
            seen=dataclasses.replace(
                seen, occasion=prose.cleaned(story.occasion or "", source), chapters=story.chapters
            ),
            excluded=story.excluded,
            included=story.included,
            strength=story.strength,
        )
        return self.retell(unexplained, redo=())  # This writes nothing, and finds the tags and the maps.

    def _see(self, album: Picked, known_captions: Sequence[str] = ()) -> Seen:
        [seen] = self._vision.see([self._vision.decode(album, known_captions)])
        return seen

    def _tell(self, albums: list[Seen], all_options: list[AlbumOptions]) -> list[list[Story]]:
        """Returns the stories of each album. The windows of all albums are planned and written together."""
        pairs = list(zip(albums, all_options, strict=True))
        tasks = (task for seen, options in pairs for task in self._tasks(seen, options))
        samples = max((options.samples for options in all_options), default=1)
        all_drafts = self._pipeline.run(tasks, samples)  # This selects each window's plan, and writes from it.
        return [self._stories(seen, [next(all_drafts) for _ in seen.spans], options) for seen, options in pairs]

    def _tell_watched(self, album: Picked, options: AlbumOptions, watch: Callable[[dict[int, str]], object]) -> Story:
        """Tells an album as `_tell` does, but captions, plans and writes one window after another."""
        seen = self._see(album, known_captions=[""] * len(album.photos))
        captioner = self._vision.captioner
        drafts: list[Drafts] = []
        for index, (places, _) in enumerate(seen.spans):
            if captioner:
                new = dict(zip(places, captioner([album.photos[place] for place in places]), strict=True))
                seen = dataclasses.replace(seen, captions=[new.get(at, old) for at, old in enumerate(seen.captions)])
            drafts += self._pipeline.run([self._tasks(seen, options)[index]])
            [so_far] = self._choose(seen, drafts, options)
            watch({place + 1: passage for place, passage in zip(seen.shown, so_far.passages, strict=False)})
        [story] = self._stories(seen, drafts, options)
        return story

    def _tasks(self, seen: Seen, options: AlbumOptions) -> list[Task]:
        """Tags an album's photos, cuts it into windows of at most five, and expands their tags into candidates."""
        lexicon = self._pipeline.lexicon
        config = self._pipeline.recipe.data
        excluded = options.steering.excluded
        fits = lexicon.fits(seen.siglip)
        mending = options.mending
        to_write = [place for place in seen.shown if not (mending and mending.kept[place])]
        included = options.steering.place(fits, to_write)
        if mending:
            included = [list(dict.fromkeys(new + old)) for new, old in zip(included, mending.included, strict=True)]
        tags = options.steering.lead_tags(self._tags(seen, fits, excluded), included)
        # The writer follows a caption or an occasion, and would stumble over a word of it that it may not write.
        captions = ["" if prose.mentions(caption, excluded) else caption for caption in seen.captions]
        tasks: list[Task] = []
        for places, roles in seen.spans:
            occasion = seen.occasion_at(places[0])
            if options.about or prose.mentions(occasion, excluded):
                occasion = ""
            window = lexicon.window(seen.features[places], roles, tags[places], config, excluded)
            if captions:
                window = dataclasses.replace(window, captions=tuple(captions[place] for place in places))
            window_options = Options(
                seed=window.derive_seed(options.seed, places[0]),
                persona=options.persona,
                strength=self._pipeline.recipe.decoding.strength if options.strength is None else options.strength,
                about=options.about if window.opens_story and options.about else occasion,
                included=[included[place][:MAX_INCLUDED] if place in to_write else [] for place in places],
                excluded=excluded,
                kept=[mending.kept[place] for place in places] if mending else (),
                rejected=[mending.rejected[place] for place in places] if mending else (),
                tau=options.tau,
                concepts=options.concepts and [options.concepts[place] for place in places],
            )
            lead_in = None
            if tasks and seen.lead_in:
                before = tasks[-1]
                lead_in = LeadIn(before.window.take([-1]), before.options.kept[-1] if mending else "")
            tasks.append(Task(window, window_options, lead_in))
        return tasks

    def _tags(
        self, seen: Seen, fits: Float[np.ndarray, "photos words"], excluded: list[str]
    ) -> Int[np.ndarray, "photos tags"]:
        """Returns each photo's tags, which are led by the words of its caption that it fits best."""
        lexicon = self._pipeline.lexicon
        recipe = self._pipeline.recipe
        tags = lexicon.tag(seen.siglip, recipe.data, excluded)
        if not seen.captions:
            return tags
        pairs = zip(seen.captions, fits, strict=True)
        seeds = [lexicon.caption_tags(caption, fit, excluded)[: recipe.captioner.seeds] for caption, fit in pairs]
        return tagger.led_by(seeds, tags)

    def _choose(self, seen: Seen, drafts: list[Drafts], options: AlbumOptions) -> list[Draft]:
        """Joins the best drafts of an album's first windows, or of all. Beam search has put its own in order."""
        ranked = [
            self._ranker.rank(window_drafts, seen.siglip[span.places])
            for window_drafts, span in zip(drafts, seen.spans, strict=False)
        ]
        return choose(ranked, options.samples, self._pipeline.recipe.ranking)

    def _stories(self, seen: Seen, drafts: list[Drafts], options: AlbumOptions) -> list[Story]:
        """Returns an album's stories, each with its reasons, from the drafts of all its windows."""
        pipeline = self._pipeline
        persona = None if options.persona == NO_PERSONA else pipeline.writer.personas.names[options.persona]
        chosen = self._choose(seen, drafts, options)
        return [assemble(seen, drafts, text, pipeline.lexicon, persona, options) for text in chosen]
