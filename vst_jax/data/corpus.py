"""Gathers what is known of every photo that the stories use: its feature, and where that came from."""

import dataclasses
import functools
import hashlib
import logging
from pathlib import Path

import numpy as np

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import SPLITS, WINDOW, DataConfig
from vst_jax.config.settings import same_model
from vst_jax.data import features, own_stories, photo_files, vist
from vst_jax.data.embedders import PhotoEmbedder, TextEmbedder
from vst_jax.data.features import Vectors
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import STARTER, ModelFolder
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import Devices
from vst_jax.storage.files import PathLike, read_json, sampled_digest
from vst_jax.text.lemmas import concepts_in
from vst_jax.text.prose import cleaned

_MIN_CENTRE = 20  # Photos below which their mean is too much about those photos.


@dataclasses.dataclass(frozen=True)
class Sources:
    """The files that `vst prepare` reads."""

    vist: PathLike | None = None
    conceptnet: PathLike | None = None
    image_chat: PathLike | None = None
    photos: PathLike | None = None  # Where the photos are, if not below `vist`.
    centre_photos: PathLike | None = None  # Any photos outside val and test, to take the mean photo from.
    centre_captions: PathLike | None = None  # `{file name: [captions]}` of those photos.
    features: PathLike | None = None  # `{id}.npy` files at any depth, in place of the backbone.
    tags: PathLike | None = None  # `{photo: [tags]}`, in place of the tagger.
    stories: PathLike | None = None  # A user's own, in place of VIST.


@dataclasses.dataclass(frozen=True)
class Space:
    """The photos as one model sees them."""

    vectors: Vectors  # Centred.
    centre: np.ndarray
    captioned: frozenset[str] = frozenset()  # The photos that stand in by their captions.


class Corpus:
    def __init__(self, sources: Sources, config: DataConfig, devices: Devices) -> None:
        self.sources, self.config, self._devices = sources, config, devices
        self.lexicon: Lexicon | None = None
        if config.lexicon_from:
            self.lexicon = Lexicon.from_part(ModelFolder.load(config.lexicon_from).parts["lexicon"])
        self._unreadable: set[str] = set()
        # The files that features came from, each under its kind and its photo's id.
        self._read: dict[tuple[str, str], Path] = {}
        self._files: dict[str, Path] | None = None
        if root := sources.vist:
            present = [split for split in SPLITS if split == "train" or vist.stories_file(root, split).exists()]
            self.stories = {split: vist.read_stories(root, split) for split in present}
        else:
            self.stories, self._files = own_stories.read(sources.stories or "")
        self.captions = {split: vist.read_captions(root, split) if root else {} for split in self.stories}
        self.photo_ids = {
            split: dict.fromkeys(photo for story in stories for photo in story.photo_ids)
            for split, stories in self.stories.items()
        }
        self.given_tags = read_tags(sources.tags) if sources.tags else None
        self.text_embedder = TextEmbedder(config.siglip, config.dtype, devices)
        self._read["tokenizer", "siglip"] = self.text_embedder.model.folder / "tokenizer.json"

    @functools.cached_property
    def siglip(self) -> Space:
        """Photos with a file, and the rest by their captions in the splits where the recipe allows it."""
        space = self._embedded(self.config.siglip)
        stand_ins = {
            photo: self.captions[split][photo]
            for split, ids in self.photo_ids.items()
            for photo in ids
            if split in self.config.caption_splits and photo in self.captions[split] and photo not in space.vectors
        }
        if not stand_ins:
            return space
        centred = features.centre_all(features.embed_captions(self.text_embedder, stand_ins), self._mean_caption)
        return Space(space.vectors | centred, space.centre, frozenset(stand_ins))

    @functools.cached_property
    def _mean_caption(self) -> np.ndarray:
        """A few thousand training photos give it: where they have files, the rest need not be embedded."""
        training = self.captions["train"]
        sample = [photo for photo in self.photo_ids["train"] if photo in training][:5000]
        if not sample:
            raise UserError(f"{self.sources.vist}: to use any captions, the training split must have captions too")
        vectors = features.embed_captions(self.text_embedder, {photo: training[photo] for photo in sample})
        return features.mean_direction(vectors.values())

    @functools.cached_property
    def backbone(self) -> Space:
        if self.sources.features:
            files = self._used(photo_files.find_arrays(self.sources.features, self._is_used))
            self._read |= {("array", photo): path for photo, path in files.items()}
            vectors = features.read_arrays(files)
            training = self._training(vectors)
            if not training:
                raise UserError(f"{self.sources.features}: holds no ID.npy file for any training photo")
            centre = features.mean_direction(training)
            return Space(features.centre_all(vectors, centre), centre)
        return self.siglip if self.config.backbone == self.config.siglip else self._embedded(self.config.backbone)

    def usable(self, split: str) -> tuple[list[vist.VistStory], dict[str, int]]:
        """The stories with five photos that all have a feature and tags, and a count of what there was."""
        tagged = self.siglip.vectors if self.given_tags is None else self.given_tags
        ids = self.photo_ids[split].keys()
        known = {photo for photo in ids if photo in self.backbone.vectors and photo in tagged}
        captioned = known & self.captioned
        if split not in self.config.caption_splits:  # A photo may be in two splits.
            known, captioned = known - captioned, set()
        stories = self.stories[split]
        whole = (story for story in stories if story.roles or len(story.photo_ids) == WINDOW)
        kept = [story for story in whole if known >= set(story.photo_ids) and all(story.sentences)]
        return kept, {
            "stories": len(kept),
            "stories_left_out": len(stories) - len(kept),
            "photo_files": len(known - captioned),
            "photo_captions": len(captioned),
            "photos_missing": len(ids) - len(known),
            "files_unreadable": len(ids & self._unreadable),
        }

    @functools.cached_property
    def captioned(self) -> frozenset[str]:
        """The photos whose feature or tags come from captions."""
        return self.backbone.captioned | (self.siglip.captioned if self.given_tags is None else frozenset())

    def fingerprint(self, *more: object) -> str:
        """Changes with anything that the training and validation features and tags are made from.

        It is not of the features themselves, since their last bits differ from one machine to the next.
        """
        used = {photo for split, ids in self.photo_ids.items() if split != "test" for photo in ids}
        read = {name: path for name, path in self._read.items() if name[0] not in ("array", "photo") or name[1] in used}
        files = {name: sampled_digest(path) for name, path in sorted(read.items())}
        captions = [own for split, own in self.captions.items() if split != "test"]
        tags = {photo: own for photo, own in sorted((self.given_tags or {}).items()) if photo in used}
        return hashlib.sha256(ascii((files, captions, tags, more)).encode()).hexdigest()

    def _is_used(self, photo: str) -> bool:
        return any(photo in ids for ids in self.photo_ids.values())

    def _used(self, files: dict[str, Path]) -> dict[str, Path]:
        return {photo: files[photo] for ids in self.photo_ids.values() for photo in ids if photo in files}

    def _training(self, vectors: Vectors) -> list[np.ndarray]:
        return [vectors[photo] for photo in self.photo_ids["train"] if photo in vectors]

    @functools.cached_property
    def _photo_files(self) -> dict[str, Path]:
        if self._files is not None:
            return self._files
        files = photo_files.find_photos(self.sources.photos or self.sources.vist or "", self._is_used)
        return photo_files.without_notices(self._used(files))

    def _embedded(self, model: str) -> Space:
        embedder = PhotoEmbedder(model, self.config.dtype, self._devices)
        files = self._photo_files
        if len(counts := set(hosts.gather(len(files)))) > 1:
            raise UserError(f"every host must see the same photos; they find from {min(counts)} to {max(counts)}")
        vectors = features.embed_files(embedder, files)
        self._unreadable |= files.keys() - vectors.keys()
        self._read |= {("photo", photo): files[photo] for photo in vectors}
        self._read["preprocessor", "siglip" if model == self.config.siglip else "backbone"] = (
            embedder.model.folder / "preprocessor_config.json"
        )
        centre = self._centre(model, embedder, self._training(vectors))
        return Space(features.centre_all(vectors, centre), centre)

    def _centre(self, model: str, embedder: PhotoEmbedder, sample: list[np.ndarray]) -> np.ndarray:
        """The mean photo: of `centre_photos`, or of the training photos, or else the bundled model's."""
        if self.lexicon:
            return self.lexicon.siglip_centre if model == self.config.siglip else self.lexicon.photo_centre
        if self.sources.centre_photos:
            held_out = {photo for split, ids in self.photo_ids.items() if split != "train" for photo in ids}
            files = photo_files.any_photos(self.sources.centre_photos, lambda photo: photo not in held_out)
            vectors = features.embed_files(embedder, files)
            self._read |= {("centre", photo): files[photo] for photo in vectors}
            sample = list(vectors.values())
            if self.sources.centre_captions and model == self.config.siglip:
                return self._centre_by_captions(self.sources.centre_captions, vectors)
        if len(sample) >= _MIN_CENTRE:
            return features.mean_direction(sample)
        starter = ModelFolder.load(STARTER)
        if not self.sources.centre_photos and same_model(starter.recipe.data.siglip, model):
            logging.getLogger(__name__).info("Too few training photos have files; using the bundled mean photo.")
            return starter.parts["lexicon"].arrays["siglip_centre"]
        raise UserError(
            f"{model} needs the mean of at least {_MIN_CENTRE} photos outside val and test, and "
            f"{self.sources.centre_photos or 'the training split'} has {len(sample)}; name more with --centre_photos"
        )

    def _centre_by_captions(self, path: PathLike, photos: Vectors) -> np.ndarray:
        self._read["centre", "captions"] = Path(path)
        given = {Path(name).stem: texts for name, texts in _read_lists(path, "captions").items() if texts}
        captions = features.embed_captions(self.text_embedder, {name: given[name] for name in photos if name in given})
        if len(captions) < _MIN_CENTRE:
            raise UserError(f"{path}: has captions for {len(captions)} of --centre_photos; {_MIN_CENTRE} are needed")
        return features.likely_mean(photos, captions, self._mean_caption)


def _read_lists(path: PathLike, what: str) -> dict[str, list[str]]:
    content = read_json(path)
    if not isinstance(content, dict):
        raise UserError(f"{path}: must be a JSON object from photos to lists of {what}")
    for photo, texts in content.items():
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise UserError(f"{path}: the {what} of photo {photo} must be a list of strings")
    return {photo.strip(): [cleaned(text, path) for text in texts] for photo, texts in content.items()}


def read_tags(path: PathLike) -> dict[str, list[str]]:
    tags = {photo: concepts_in(" ".join(words)) for photo, words in _read_lists(path, "tags").items()}
    return {photo: lemmas for photo, lemmas in tags.items() if lemmas}
