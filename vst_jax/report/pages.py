"""Renders stories as self-contained HTML.

Every name and story goes through the templates' escaping, and no photo keeps its metadata.
"""

import base64
import collections
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from vst_jax.parallel.threads import thread_map
from vst_jax.photos.reading import Photo
from vst_jax.photos.reduced import as_jpeg, reduced
from vst_jax.report.page_maps import page_maps
from vst_jax.text import prose, tokenizer
from vst_jax.text.lemmas import concept
from vst_jax.types.stories import StoryRecord

# These limit the longer side of a photo, in pixels.
_PAGE_PHOTO_SIDE = 1080
_THUMBNAIL_SIDE = 240
_FRAGMENT_PHOTO_SIDE = 360

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("vst_jax.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def story_fragment(story: StoryRecord) -> str:
    """Returns the photos and the story as a piece of HTML for a notebook."""
    passages = _story_passages(story, story.seen.photos, _FRAGMENT_PHOTO_SIDE)
    return TEMPLATES.get_template("fragment.html").render(passages=passages, title=story.title)


def story_page(story: StoryRecord, others: Sequence[StoryRecord] = (), plain: bool = False) -> str:
    """Returns a page to send, with the title, the photos and the story, and below them the reasons for it.

    Args:
        story: The story that the photos are shown with.
        others: Other stories for the same photos, which are shown as text.
        plain: Leave out the reasons, and with them the note, the tags and the files' names.
    """
    images = thread_map(lambda photo: reduced(photo, _PAGE_PHOTO_SIDE), story.seen.photos)
    passages = _story_passages(story, [None] * len(images) if plain else images, _THUMBNAIL_SIDE)
    for passage, image, text, heading in zip(passages, images, story.sentences, story.headings, strict=True):
        passage.update(text=text, heading=heading, large_image=data_url(image, _PAGE_PHOTO_SIDE))
    windows = []
    # A story has no maps unless its selector is MCSM.
    for maps, (places, _) in zip(() if plain else story.window_maps, story.seen.spans, strict=False):
        windows.append(page_maps(maps, places))
        clique = set(map(maps.node, maps.clique))
        for position, place in enumerate(places):
            planned = passages[place]["concepts"]
            passages[place].update(
                colour=position,
                concepts=[word for word in planned if (position, word) in clique],
                added=[word for word in planned if (position, word) not in clique],
            )
    return TEMPLATES.get_template("story.html").render(
        title=story.title,
        persona=story.persona,
        about=story.about,
        occasions=list(filter(None, dict.fromkeys(map(story.seen.occasion_at, story.seen.shown)))),
        left_out=collections.Counter(story.left_out.values()),
        passages=passages,
        others=others,
        plain=plain,
        windows=windows,
    )


def gallery(
    records: Iterable[Mapping[str, Any]], references: Mapping[str, Sequence[str]], files: Mapping[str, Path]
) -> str:
    """Returns a page with each album's first story beside people's.

    Args:
        records: The stories, as `vst generate` writes them.
        references: People's stories, by album id.
        files: The photos' files, by photo id. A photo that is not among them is not shown.
    """
    first_records: dict[str, Mapping[str, Any]] = {}
    for record in records:
        first_records.setdefault(record["album_id"], record)

    albums = []
    for album_id, record in first_records.items():
        photos = [files.get(photo_id) for photo_id in record["photos"]]
        album = {
            "id": album_id,
            "persona": record.get("persona"),
            "passages": _passages(photos, record["photos"], record, _THUMBNAIL_SIDE),
            "references": references.get(album_id, []),
        }
        albums.append(album)
    return TEMPLATES.get_template("gallery.html").render(albums=albums)


def _story_passages(story: StoryRecord, photos: Sequence[Photo | None], side: int) -> list[dict[str, Any]]:
    passages = _passages(photos, story.photos, vars(story), side)
    for passage, caption in zip(passages, story.captions, strict=False):
        passage["caption"] = caption
    for passage in passages:
        # What the user included has joined the plan and leads the tags, but the model neither chose it nor saw it.
        included = [phrase for phrase in passage["concepts"] if phrase in story.included]
        as_tags = {concept(phrase.lower()) for phrase in included}
        passage.update(
            included=included,
            concepts=[word for word in passage["concepts"] if word not in included],
            tags=[tag for tag in passage["tags"] if tag not in as_tags],
        )
    return passages


def _passages(
    photos: Sequence[Photo | None], names: Sequence[str | None], record: Mapping[str, Any], side: int
) -> list[dict[str, Any]]:
    """Returns what the templates show for each photo. `record` has the story's sentences, tags and concepts."""
    rows = zip(photos, names, record["sentences"], record["tags"], record["concepts"], strict=True)
    return [
        {
            "image": None if photo is None else data_url(photo, side),
            "name": prose.cleaned(Path(name).name) if name else None,
            "pieces": _marked_pieces(passage, concepts),
            "tags": tags,
            "concepts": concepts,
        }
        for photo, name, passage, tags, concepts in rows
    ]


def data_url(photo: Photo, side: int) -> str:
    """Returns a reduced copy of a photo, as the source of an image in a page."""
    return f"data:image/jpeg;base64,{base64.b64encode(as_jpeg(photo, side)).decode()}"


def _marked_pieces(passage: str, concepts: Sequence[str]) -> list[tuple[str, bool]]:
    """Returns the passage in pieces, each with whether it is a planned word."""
    # A user's phrase is marked word by word.
    planned = set(" ".join(concepts).split()) - prose.FUNCTION_WORDS
    return [(piece, piece in planned or concept(piece.lower()) in planned) for piece in tokenizer.pieces(passage)]
