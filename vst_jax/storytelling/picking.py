"""Picks the photos of a folder that its story is told for.

Every photo gets a glance at its thumbnail, which finds the flawed ones and the bursts. SigLIP sees only a few from each
stretch of time. Both results are cached.
"""

import dataclasses
import enum
import itertools
import logging
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import pydantic
from jaxtyping import Float
from tqdm import tqdm

from vst_jax.concepts import tagger
from vst_jax.data.cache import cached_for_photos
from vst_jax.data.embedders import PhotoEmbedder
from vst_jax.errors import UserError
from vst_jax.parallel.threads import thread_map
from vst_jax.photos.albums import Picked
from vst_jax.photos.capture_time import seconds_between
from vst_jax.photos.folders import MAX_PHOTOS, Folder, listed_below, spares_damaged
from vst_jax.photos.looks import ALIKE_CORRELATION, Look
from vst_jax.photos.reading import Photo
from vst_jax.storytelling import documents
from vst_jax.storytelling.coverage import stretches

PickCount = Annotated[int, pydantic.Field(ge=1, le=MAX_PHOTOS)]
# Unless the user gives a number, a story has this many photos for each day, within these bounds.
_PHOTOS_A_DAY = 3
_USUAL_COUNTS = (15, 30)
_SHORTLIST = 3  # SigLIP sees this many photos of a stretch, at first.
_MIN_SHARPNESS = 2.0  # None of 1,500 Flickr photos is below this, and nearly all are once blurred by 0.6% of a side.
# Photos that follow one another this quickly need be only this much alike to be a burst.
_BURST_SECONDS = 3
_BURST_CORRELATION = 0.7
# Two photos are of one scene if their centred features are this near, or less near and soon after one another.
_SAME_COSINE = 0.92
_RETAKE_SECONDS = 30
_RETAKE_COSINE = 0.8
_LOOKS_VERSION = "1"  # This goes up when `Look` would measure a photo otherwise.
_log = logging.getLogger(__name__)


class Reason(enum.StrEnum):
    """Why a folder's photo is not in its story."""

    DAMAGED = "damaged"
    BLANK = "blank"
    BLURRED = "blurred"
    DOCUMENT = "a screenshot or a document"
    REPEAT = "too like another photo"
    NO_ROOM = "too many for one story"


class Picker:
    """Picks photos with a model's SigLIP."""

    def __init__(self, embedder: PhotoEmbedder, siglip: str, centre: Float[np.ndarray, " width"]) -> None:
        self._embedder = embedder
        self._siglip = siglip
        self._centre = centre

    def pick(self, items: Sequence[Photo | Folder], count: int | None) -> Picked:
        """Returns all the photos that were named, and some from any folder among them, for `count` in all.

        A named photo that lies in the folder too keeps its place there.
        """
        named = [item for item in items if not isinstance(item, Folder)]
        folder = next((item for item in items if isinstance(item, Folder)), None)
        if count and len(named) > count:
            _log.warning("All the %d photos that were named are told, although pick is %d.", len(named), count)
        if folder is None:
            return Picked(named)

        paths = [Path(item) if isinstance(item, str | os.PathLike) else None for item in items]
        folder, own_files = folder.preferring(list(filter(None, paths)))
        in_folder = [path and own_files.get(path) for path in paths]
        days = folder.days()
        outside_count = len(named) - sum(map(bool, in_folder))
        usual = int(np.clip(_PHOTOS_A_DAY * len(set(days.values())), *_USUAL_COUNTS))
        room = max(min(count or usual + outside_count, MAX_PHOTOS) - outside_count, 1)
        reasons = self._leave_out(folder, room, required=set(own_files.values()))
        _report(folder, reasons)

        photos: list[Photo] = []
        for item, shot in zip(items, in_folder, strict=True):
            if isinstance(item, Folder):
                photos += [path for path in folder.shots if path not in reasons]
            elif not shot:
                photos.append(item)
        left_out = {str(path): str(reasons[path]) for path in (*folder.shots, *folder.damaged) if path in reasons}
        return Picked(photos, {str(shot): days.get(shot) for shot in folder.shots}, left_out)

    def _leave_out(self, folder: Folder, count: int, required: Collection[Path]) -> dict[Path, Reason]:
        """Returns the reason for each photo that is not picked. If none is fit, the unfit are picked from."""
        looks = _looks(folder)
        damaged = [*folder.damaged, *(shot for shot in folder.shots if shot not in looks)]
        if not looks:
            raise UserError(f"{folder.path}: none of this folder's photos can be read")
        reasons = {shot: flaw for shot, look in looks.items() if shot not in required and (flaw := _flaw(shot, look))}
        for burst in _bursts(folder, {shot: look for shot, look in looks.items() if shot not in reasons}):
            best = [shot for shot in burst if shot in required] or [max(burst, key=lambda shot: looks[shot].sharpness)]
            reasons |= {shot: Reason.REPEAT for shot in burst if shot not in best}
        reasons |= self._leave_out_by_content(folder, [shot for shot in looks if shot not in reasons], count, required)
        if len(reasons) == len(looks):
            for first, *_ in _stretches(folder, list(looks), count):
                del reasons[first]
        return dict.fromkeys(damaged, Reason.DAMAGED) | reasons

    def _leave_out_by_content(
        self, folder: Folder, shots: list[Path], count: int, required: Collection[Path]
    ) -> dict[Path, Reason]:
        """Picks a shot from each stretch, unlike those before it. Where none will do, it divides the rest anew."""
        picked = {shot: view.features for shot, view in self._views([*required]).items()}
        reasons: dict[Path, Reason] = {}
        remaining = [shot for shot in shots if shot not in picked]
        size = _SHORTLIST
        while remaining and len(picked) < count:
            shortlists = [_spread(stretch, size) for stretch in _stretches(folder, remaining, count - len(picked))]
            views = self._views(list(itertools.chain(*shortlists)))
            for shortlist in shortlists:
                fit = {}
                for shot in shortlist:
                    if views[shot].is_document:
                        reasons[shot] = Reason.DOCUMENT
                    elif _repeats(folder, shot, views[shot].features, picked):
                        reasons[shot] = Reason.REPEAT
                    else:
                        fit[shot] = views[shot].features
                if fit:
                    best = _most_telling(fit, picked)
                    picked[best] = fit[best]
            remaining = [shot for shot in remaining if shot not in picked and shot not in reasons]
            size *= 2  # So a folder that is nearly all unfit takes few rounds.
        return reasons | dict.fromkeys(remaining, Reason.NO_ROOM)

    def _views(self, shots: list[Path]) -> dict[Path, "_View"]:
        if not shots:
            return {}
        vectors = self._embedder.cached(shots)
        views = map(_View, tagger.centred(vectors, self._centre), documents.are_documents(vectors, self._siglip))
        return dict(zip(shots, views, strict=True))


@dataclasses.dataclass(frozen=True)
class _View:
    """What SigLIP makes of a photo."""

    features: Float[np.ndarray, " width"]  # They are centred.
    is_document: bool


def _looks(folder: Folder) -> dict[Path, Look]:
    """Returns the look of each shot that can be decoded, in order."""
    shots = folder.shots
    with tqdm(desc="looking", total=len(shots), unit=" photos", delay=2, leave=False) as progress:

        def look_at(place: int) -> np.ndarray:
            progress.update()
            try:
                return Look.of(shots[place]).to_vector()
            except UserError:
                if not spares_damaged(len(shots) + len(folder.damaged)):
                    raise
                return np.zeros(0)

        vectors = cached_for_photos("looks", [_LOOKS_VERSION], shots, lambda places: thread_map(look_at, places))
    return {shot: Look.from_vector(vector) for shot, vector in zip(shots, vectors, strict=True) if vector.size}


def _flaw(shot: Path, look: Look) -> Reason | None:
    if documents.is_named_a_screenshot(shot):
        return Reason.DOCUMENT
    if look.is_blank:
        return Reason.BLANK
    return Reason.BLURRED if look.sharpness < _MIN_SHARPNESS else None


def _pause(folder: Folder, one: Path, other: Path) -> float:
    return seconds_between(folder.times.get(one), folder.times.get(other))


def _bursts(folder: Folder, looks: dict[Path, Look]) -> list[list[Path]]:
    """Groups the shots into runs, in which each looks like the one before it."""
    bursts = [[shot] for shot in itertools.islice(looks, 1)]
    for previous, shot in itertools.pairwise(looks):
        needed = _BURST_CORRELATION if _pause(folder, previous, shot) <= _BURST_SECONDS else ALIKE_CORRELATION
        if looks[previous].correlation(looks[shot]) <= needed:
            bursts.append([])
        bursts[-1].append(shot)
    return bursts


def _stretches(folder: Folder, shots: list[Path], count: int) -> list[list[Path]]:
    days = folder.days()
    pauses = [_pause(folder, *pair) for pair in itertools.pairwise(shots)]
    return [shots[part.start : part.stop] for part in stretches(pauses, [days.get(shot) for shot in shots], count)]


def _spread(stretch: list[Path], size: int) -> list[Path]:
    """Returns the middle shot of each of `size` equal parts of a stretch."""
    return list(dict.fromkeys(stretch[int((part + 0.5) * len(stretch) / size)] for part in range(size)))


def _repeats(folder: Folder, shot: Path, features: np.ndarray, picked: dict[Path, np.ndarray]) -> bool:
    """Says whether a shot is of the same scene as one that is picked already."""
    return any(
        features @ other_features > (_RETAKE_COSINE if _pause(folder, shot, other) <= _RETAKE_SECONDS else _SAME_COSINE)
        for other, other_features in picked.items()
    )


def _most_telling(shortlist: dict[Path, np.ndarray], picked: dict[Path, np.ndarray]) -> Path:
    """Returns the shot that is most typical of its own stretch, and least like any that is picked already."""
    typical = np.mean(list(shortlist.values()), axis=0)

    def worth(shot: Path) -> float:
        likeness = max((shortlist[shot] @ other for other in picked.values()), default=0.0)
        return float(shortlist[shot] @ typical - likeness)

    return max(shortlist, key=worth)


def _report(folder: Folder, reasons: dict[Path, Reason]) -> None:
    """Logs what was left out, and why."""
    total = len(folder.shots) + len(folder.damaged)
    if reasons:
        _log.warning("%s: picked %d of %d photos.", folder.path, total - len(reasons), total)
    for reason in Reason:
        paths = [path for path, own in reasons.items() if own == reason]
        if reason == Reason.NO_ROOM and paths:
            _log.warning("Left out %d for want of room; pick another number for a longer story.", len(paths))
        elif paths:
            _log.warning("Left out %d as %s: %s", len(paths), reason, listed_below(folder.path, paths))
