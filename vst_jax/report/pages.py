"""Renders stories as self-contained HTML.

Every name and story goes through the templates' escaping, and no photo keeps its metadata.
"""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from vst_jax.photos.reading import Photo, open_photo
from vst_jax.text import prose, tokenizer
from vst_jax.text.lemmas import concept
from vst_jax.types.plans import Maps
from vst_jax.types.stories import StoryRecord

_SHOWN_CANDIDATES_PER_PHOTO = 7
# These limit the longer side of a photo, in pixels.
_PAGE_PHOTO_SIDE = 720
_FRAGMENT_PHOTO_SIDE = 360
_GALLERY_PHOTO_SIDE = 240

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("vst_jax.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def story_fragment(story: StoryRecord) -> str:
    """Returns the photos and the story as a piece of HTML for a notebook."""
    passages = _story_passages(story, _FRAGMENT_PHOTO_SIDE)
    return _TEMPLATES.get_template("fragment.html").render(passages=passages, title=story.title)


def story_page(story: StoryRecord) -> str:
    """Returns a page with the photos and the story, the plan, M_C as a heat map, and the graph under a τ slider."""
    passages = _story_passages(story, _PAGE_PHOTO_SIDE)
    # A story has no maps unless its selector is MCSM.
    windows = [_window(maps, places) for maps, (places, _) in zip(story.window_maps, story.seen.spans, strict=False)]
    template = _TEMPLATES.get_template("story.html")
    labels = {"title": story.title, "persona": story.persona, "occasion": story.occasion}
    return template.render(passages=passages, windows=windows, **labels)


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
            "passages": _passages(photos, record["photos"], record, _GALLERY_PHOTO_SIDE),
            "references": references.get(album_id, []),
        }
        albums.append(album)
    return _TEMPLATES.get_template("gallery.html").render(albums=albums)


def _story_passages(story: StoryRecord, side: int) -> list[dict[str, Any]]:
    passages = _passages(story.seen.photos, story.photos, vars(story), side)
    for passage, caption in zip(passages, story.captions, strict=False):
        passage["caption"] = caption
    return passages


def _passages(
    photos: Sequence[Photo | None], names: Sequence[str | None], record: Mapping[str, Any], side: int
) -> list[dict[str, Any]]:
    """Returns what the templates show for each photo. `record` has the story's sentences, tags and concepts."""
    rows = zip(photos, names, record["sentences"], record["tags"], record["concepts"], strict=True)
    return [
        {
            "image": None if photo is None else _data_url(photo, side),
            "name": prose.cleaned(Path(name).name) if name else None,
            "pieces": _marked_pieces(passage, concepts),
            "tags": tags,
            "concepts": concepts,
        }
        for photo, name, passage, tags, concepts in rows
    ]


def _data_url(photo: Photo, side: int) -> str:
    image = open_photo(photo, side // 2)
    image.thumbnail((side, side))
    without_metadata = Image.fromarray(np.asarray(image))
    jpeg = io.BytesIO()
    without_metadata.save(jpeg, "JPEG", quality=75)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def _marked_pieces(passage: str, concepts: Sequence[str]) -> list[tuple[str, bool]]:
    """Returns the passage in pieces, each with whether it is a planned word."""
    # A user's phrase is marked word by word.
    planned = set(" ".join(concepts).split()) - prose.FUNCTION_WORDS
    return [(piece, piece in planned or concept(piece.lower()) in planned) for piece in tokenizer.pieces(passage)]


def _window(maps: Maps, places_in_album: list[int]) -> dict[str, Any]:
    """Returns what the page's script needs to draw one window's maps."""
    nodes = maps.strongest(_SHOWN_CANDIDATES_PER_PHOTO, eligible=True)
    return {
        "nodes": [{"photo": places_in_album[photo] + 1, "word": word} for photo, word in map(maps.node, nodes)],
        "chosen": np.isin(nodes, maps.clique).tolist(),
        "m_c": maps.m_c[np.ix_(nodes, nodes)].astype(float).tolist(),
        "tau": maps.tau,
    }
