"""Self-contained HTML. Every name and story goes through the templates' escaping, and no photo keeps its metadata."""

import base64
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from vst_jax.concepts.plan import Maps
from vst_jax.photos.reading import Photo, open_photo
from vst_jax.text import prose
from vst_jax.text.lemmas import concept
from vst_jax.types.stories import StoryRecord

_SHOWN = 7  # Candidates a photo on the page's maps.
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("vst_jax.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def _embedded(photo: Photo, side: int) -> str:
    image = open_photo(photo, side // 2)
    image.thumbnail((side, side))
    Image.fromarray(np.asarray(image)).save(data := io.BytesIO(), "JPEG", quality=75)  # From the pixels alone.
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"


def _marked(passage: str, planned: Sequence[str]) -> list[tuple[str, bool]]:
    """The passage in pieces, each with whether it is a planned word."""
    # A user's phrase is marked word by word.
    planned = [word for word in " ".join(planned).split() if word not in prose.FUNCTION_WORDS]
    return [
        (piece, piece in planned or concept(piece.lower()) in planned) for piece in re.split(r"(\w+)", passage) if piece
    ]


def _passages(
    photos: Sequence[Photo | None], names: Sequence[str | None], record: Mapping[str, Any], side: int
) -> list[dict[str, Any]]:
    return [
        {
            "image": None if photo is None else _embedded(photo, side),
            "name": name and prose.cleaned(Path(name).name),
            "pieces": _marked(passage, concepts),
            "tags": tags,
            "concepts": concepts,
        }
        for photo, name, passage, tags, concepts in zip(
            photos, names, record["sentences"], record["tags"], record["concepts"], strict=True
        )
    ]


def _window(maps: Maps, places: list[int]) -> dict[str, Any]:
    nodes = maps.strongest(_SHOWN, eligible=True)
    return {
        "nodes": [{"photo": places[photo] + 1, "word": word} for photo, word in map(maps.node, nodes)],
        "chosen": np.isin(nodes, maps.clique).tolist(),
        "m_c": maps.m_c[np.ix_(nodes, nodes)].astype(float).tolist(),
        "tau": maps.tau,
    }


def story_fragment(story: StoryRecord) -> str:
    """For a notebook."""
    return _TEMPLATES.get_template("fragment.html").render(
        passages=_passages(story.seen.photos, story.photos, vars(story), 360)
    )


def story_page(story: StoryRecord) -> str:
    """The photos and the story, the plan, M_C as a heat map, and the graph under a τ slider."""
    places = [own for own, _ in story.seen.windows]
    return _TEMPLATES.get_template("story.html").render(
        passages=_passages(story.seen.photos, story.photos, vars(story), 720),
        persona=story.persona,
        windows=list(map(_window, story.windows, places)),
    )


def gallery(
    records: Iterable[Mapping[str, Any]], references: Mapping[str, Sequence[str]], files: Mapping[str, Path]
) -> str:
    """`vst generate`'s records, each album's first, beside people's stories; with the photos that are in `files`."""
    firsts: dict[str, Mapping[str, Any]] = {}
    for record in records:
        firsts.setdefault(record["album_id"], record)
    albums = [
        {
            "id": album,
            "persona": record.get("persona"),
            "passages": _passages(list(map(files.get, record["photos"])), record["photos"], record, 240),
            "references": references.get(album, []),
        }
        for album, record in firsts.items()
    ]
    return _TEMPLATES.get_template("gallery.html").render(albums=albums)
