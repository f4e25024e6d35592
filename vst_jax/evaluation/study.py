"""The human evaluation of Chen et al. (2021): people compare pairs of stories beside the photos, blind."""

import dataclasses
import hashlib
import itertools
import random
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pydantic

from vst_jax.config.settings import parse
from vst_jax.errors import UserError
from vst_jax.evaluation import photo_files
from vst_jax.evaluation.matching import Case
from vst_jax.evaluation.metrics import mean_of_means, prose_sentences
from vst_jax.evaluation.protocols import tokenised
from vst_jax.storage.files import PathLike, read_json

CRITERIA = {
    "relevance": "Which is truer to the photos?",
    "informativeness": "Which tells you more?",
    "logicality": "Which holds together better?",
    "overall": "Which do you prefer?",
}
MAX_ALBUMS = 200  # The paper draws this many.
_Choice = Literal["1", "2", "tie"]


class Pair(NamedTuple):
    """Two systems' stories for one album, in the order in which they are shown."""

    album: str
    photos: tuple[Path, ...]
    systems: tuple[str, str]
    texts: tuple[str, str]


class _Answers(pydantic.BaseModel):
    """What the page saves for one reader."""

    study: str
    reader: str
    choices: dict[pydantic.NonNegativeInt, dict[str, _Choice]]  # By the place of the pair, and then by the criterion.


@dataclasses.dataclass(frozen=True)
class Study:
    """The pairs in which each system meets the first one."""

    systems: list[str]
    pairs: list[Pair]

    @classmethod
    def deal(cls, stories: Mapping[str, Mapping[str, str]], photos: Mapping[str, Sequence[Path]]) -> Self:
        """Returns the study of some albums, which is the same whenever its stories are.

        Args:
            stories: Each system's story for each album.
            photos: The photos of the albums to draw from.
        """
        rng = random.Random(0)
        baseline, *others = stories
        albums = rng.sample(sorted(photos), min(len(photos), MAX_ALBUMS))
        pairs = []
        for other in others:
            rng.shuffle(albums)
            for place, album in enumerate(albums):  # Each system comes first in half of its pairs.
                first, second = (baseline, other) if place % 2 else (other, baseline)
                texts = (stories[first][album], stories[second][album])
                pairs.append(Pair(album, tuple(photos[album]), (first, second), texts))
        rng.shuffle(pairs)
        return cls(list(stories), pairs)

    @classmethod
    def of_cases(cls, systems: Mapping[str, Mapping[str, Case]], folder: PathLike) -> Self:
        """Returns the study of the albums for which all systems told the same photos, and the folder has those.

        Every story is put into one form, so that its capitals and spaces do not give its system away.
        """
        stories = {}
        sequences = []
        for name, cases in systems.items():
            texts = tokenised([case.story for case in cases.values()])
            stories[name] = {album: " ".join(prose_sentences(text)) for album, text in zip(cases, texts, strict=True)}
            sequences.append(dict(zip(cases, photo_files.of_cases(list(cases.values()), folder), strict=True)))
        photos = {
            album: files
            for album, files in sequences[0].items()
            if files and all(own[album] == files for own in sequences)
        }
        if not photos:
            raise UserError("--study: there is no album for which all the systems told the same photos")
        return cls.deal(stories, photos)

    @property
    def id(self) -> str:
        """A digest of what the readers see, which their answers carry."""
        return hashlib.sha256(ascii([(pair.album, pair.texts) for pair in self.pairs]).encode()).hexdigest()[:16]

    def tally(self, files: Sequence[Path]) -> dict[str, dict[str, dict[str, Any]]]:
        """Returns how each other system did against the first one, by each criterion that has answers."""
        readers = self._read(files)
        results: dict[str, dict[str, dict[str, Any]]] = {}
        for system, criterion in itertools.product(self.systems[1:], CRITERIA):
            points = [self._points(choices, system, criterion) for choices in readers]
            if any(points):
                results.setdefault(system, {})[criterion] = _summary(points)
        return results

    def _read(self, files: Sequence[Path]) -> list[dict[int, dict[str, _Choice]]]:
        """Returns each reader's choices. A reader may have saved several times, if the files do not disagree."""
        readers: dict[str, dict[int, dict[str, _Choice]]] = {}
        for file in files:
            answers: _Answers = parse(_Answers, read_json(file), str(file))
            if answers.study != self.id or max(answers.choices, default=0) >= len(self.pairs):
                raise UserError(f"{file}: answers a study of other stories; name the files that it was made from")
            for place, choices in answers.choices.items():
                known = readers.setdefault(answers.reader, {}).setdefault(place, {})
                if any(known.setdefault(criterion, choice) != choice for criterion, choice in choices.items()):
                    raise UserError(f"{file}: another file of {answers.reader!r} has other answers; remove one")
        return list(readers.values())

    def _points(self, choices: dict[int, dict[str, _Choice]], system: str, criterion: str) -> dict[int, int]:
        """Returns 1, 0 or -1 for each pair that a reader judged a system to win, tie or lose."""
        points = {}
        for place, own in choices.items():
            if system in self.pairs[place].systems and criterion in own:
                for_first = {"1": 1, "tie": 0, "2": -1}[own[criterion]]
                points[place] = for_first if self.pairs[place].systems[0] == system else -for_first
        return points


def _summary(readers: list[dict[int, int]]) -> dict[str, Any]:
    """Sums up the points that each reader gave. Albums are the units of the interval and the test, and not answers."""
    from scipy.stats import binomtest

    by_pair = [[points[place] for points in readers if place in points] for place in sorted(set().union(*readers))]
    answers = np.concatenate(by_pair)
    preferred = mean_of_means([(point + 1) / 2 for point in points] for points in by_pair)
    decided = [sum(points) > 0 for points in by_pair if sum(points)]
    return {
        "albums": len(by_pair),
        **{name: 100 * float(np.mean(answers == point)) for name, point in (("wins", 1), ("ties", 0), ("losses", -1))},
        "preferred": preferred.value(),
        "interval": preferred.interval(),
        "p": float(binomtest(sum(decided), len(decided)).pvalue) if decided else 1.0,
        "kappa": _mean_kappa(readers),
    }


def _mean_kappa(readers: list[dict[int, int]]) -> float | None:
    """Returns the mean of Cohen's kappa over the pairs of readers for whom it is defined."""
    from sklearn.metrics import cohen_kappa_score

    kappas = []
    for one, other in itertools.combinations(readers, 2):
        both = [(one[place], other[place]) for place in one.keys() & other.keys()]
        if len(set(itertools.chain(*both))) > 1:
            kappas.append(cohen_kappa_score(*zip(*both, strict=True)))
    return statistics.fmean(kappas) if kappas else None
