"""Gathers what is known of every photo that the stories use: its feature, and where that came from."""

import dataclasses
import functools
import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vst_jax.concepts.lexicon import Lexicon
from vst_jax.config import SPLITS, WINDOW, DataConfig
from vst_jax.config.model_names import same_model
from vst_jax.data import features, own_stories, photo_files, vist, written
from vst_jax.data.embedders import PhotoEmbedder, TextEmbedder
from vst_jax.data.features import Vectors
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import STARTER, ModelFolder
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import Devices
from vst_jax.storage.files import PathLike, read_json, sampled_digest
from vst_jax.text.lemmas import concepts_in
from vst_jax.text.prose import cleaned

_MIN_CENTRE_PHOTOS = 20  # The mean of fewer photos says too much about those very photos.
# This many training photos give the mean caption, so where the rest have files, their captions need not be embedded.
_MEAN_CAPTION_PHOTOS = 5000
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Sources:
    """The files that `vst prepare` reads.

    Attributes:
        vist: The folder of VIST.
        conceptnet: ConceptNet's assertions.
        image_chat: The folder of Image-Chat.
        photos: The folder of the photos, if they are not below `vist`.
        centre_photos: Any photos outside val and test, to take the mean photo from.
        centre_captions: A JSON file of `{file name: [captions]}` for those photos.
        features: A folder with `{id}.npy` files at any depth, in place of the backbone.
        tags: A JSON file of `{photo: [tags]}`, in place of the tagger.
        stories: A user's own stories, in place of VIST.
        written: The folder of the model-written corpus, in place of VIST's training and validation stories.
        more_vist: Further folders in VIST's layout, whose training splits are added to that of `vist`.
    """

    vist: PathLike | None = None
    conceptnet: PathLike | None = None
    image_chat: PathLike | None = None
    photos: PathLike | None = None
    centre_photos: PathLike | None = None
    centre_captions: PathLike | None = None
    features: PathLike | None = None
    tags: PathLike | None = None
    stories: PathLike | None = None
    written: PathLike | None = None
    more_vist: Sequence[PathLike] = ()


@dataclasses.dataclass(frozen=True)
class Space:
    """The features that one model gives a corpus's photos.

    Attributes:
        vectors: Each photo's centred feature.
        centre: The mean photo.
        captioned: The photos whose captions stand in for them.
    """

    vectors: Vectors
    centre: np.ndarray
    captioned: frozenset[str] = frozenset()


class Corpus:
    """The stories that each split holds, with their photos' captions, tags and lazily computed features."""

    def __init__(self, sources: Sources, config: DataConfig, devices: Devices) -> None:
        self.sources = sources
        self.config = config
        self._devices = devices
        self.lexicon: Lexicon | None = None
        if config.lexicon_from:
            self.lexicon = Lexicon.from_part(ModelFolder.load(config.lexicon_from).parts["lexicon"])
        self._unreadable: set[str] = set()
        # These are the files that features came from, each under its kind and its photo's id.
        self._files_read: dict[tuple[str, str], Path] = {}
        self._own_photo_files: dict[str, Path] | None = None  # A user's own stories name their files.

        if sources.vist and sources.written:
            self.stories, self.captions = _read_written(sources.vist, sources.written, config)
        elif root := sources.vist:
            splits = [split for split in SPLITS if split == "train" or vist.stories_file(root, split).exists()]
            self.stories = {split: vist.read_stories(root, split) for split in splits}
            self.captions = {split: vist.read_captions(root, split) for split in splits}
            for other in sources.more_vist:
                self.stories["train"] += vist.read_more_training(other, self.stories)
                self.captions["train"] = vist.read_captions(other, "train") | self.captions["train"]
        else:
            self.stories, self._own_photo_files = own_stories.read(sources.stories or "")
            self.captions = {split: {} for split in self.stories}
        self.photo_ids = {
            split: dict.fromkeys(photo for story in stories for photo in story.photo_ids)
            for split, stories in self.stories.items()
        }
        self.given_tags = read_tags(sources.tags) if sources.tags else None
        self.text_embedder = TextEmbedder(config.siglip, config.dtype, devices)
        self._files_read["tokenizer", "siglip"] = self.text_embedder.model.folder / "tokenizer.json"

    @functools.cached_property
    def siglip(self) -> Space:
        """The features that SigLIP gives the photos.

        A photo with no file is embedded by its captions, in the splits where the recipe allows it.
        """
        space = self._embedded(self.config.siglip)
        stand_ins = {}
        for split, photos in self.photo_ids.items():
            if split not in self.config.caption_splits:
                continue
            captions = self.captions[split]
            for photo in photos:
                if photo in captions and photo not in space.vectors:
                    stand_ins[photo] = captions[photo]
        if not stand_ins:
            return space
        vectors = features.embed_captions(self.text_embedder, stand_ins)
        centred = features.centre_all(vectors, self._mean_caption)
        return Space(space.vectors | centred, space.centre, captioned=frozenset(stand_ins))

    @functools.cached_property
    def _mean_caption(self) -> np.ndarray:
        """The mean direction of the training photos' captions."""
        captions = self.captions["train"]
        sample = [photo for photo in self.photo_ids["train"] if photo in captions][:_MEAN_CAPTION_PHOTOS]
        if not sample:
            raise UserError(f"{self.sources.vist}: to use any captions, the training split must have captions too")
        vectors = features.embed_captions(self.text_embedder, {photo: captions[photo] for photo in sample})
        return features.mean_direction(vectors.values())

    @functools.cached_property
    def backbone(self) -> Space:
        """The features that the selector and the writer take, from the backbone or from a user's `.npy` files."""
        if self.sources.features:
            return self._precomputed(self.sources.features)
        if self.config.backbone == self.config.siglip:
            return self.siglip
        return self._embedded(self.config.backbone)

    def usable(self, split: str) -> tuple[list[vist.VistStory], dict[str, int]]:
        """Returns the stories with five photos that all have a feature and tags, and a count of what there was."""
        tagged = self.siglip.vectors if self.given_tags is None else self.given_tags
        photos = self.photo_ids[split].keys()
        usable_photos = {photo for photo in photos if photo in self.backbone.vectors and photo in tagged}
        if split not in self.config.caption_splits:  # A photo may be in two splits.
            usable_photos -= self.captioned
        captioned = usable_photos & self.captioned
        stories = self.stories[split]
        usable_stories = [story for story in stories if _is_whole(story) and usable_photos.issuperset(story.photo_ids)]
        return usable_stories, {
            "stories": len(usable_stories),
            "stories_left_out": len(stories) - len(usable_stories),
            "photo_files": len(usable_photos - captioned),
            "photo_captions": len(captioned),
            "photos_missing": len(photos) - len(usable_photos),
            "files_unreadable": len(photos & self._unreadable),
        }

    @functools.cached_property
    def captioned(self) -> frozenset[str]:
        """The photos whose feature or tags come from captions."""
        if self.given_tags is None:
            return self.backbone.captioned | self.siglip.captioned
        return self.backbone.captioned

    def fingerprint(self, *more: object) -> str:
        """Returns a digest of all that the training and validation features and tags are made from.

        It is not of the features themselves, since their last bits differ from one machine to the next.
        """
        used_photos = self._photos_outside("test")
        digests = {}
        for (kind, name), path in sorted(self._files_read.items()):
            is_of_a_story = kind in ("array", "photo")
            if not is_of_a_story or name in used_photos:
                digests[kind, name] = sampled_digest(path)
        captions = [by_photo for split, by_photo in self.captions.items() if split != "test"]
        given_tags = self.given_tags or {}
        tags = {photo: given_tags[photo] for photo in sorted(given_tags) if photo in used_photos}
        # Stored data holds this digest, so the types and the order of what goes into it must stay as they are.
        return hashlib.sha256(ascii((digests, captions, tags, more)).encode()).hexdigest()

    def _photos_outside(self, left_out: str) -> set[str]:
        """Returns the photos of every split but one."""
        return {photo for split, photos in self.photo_ids.items() if split != left_out for photo in photos}

    def _is_used(self, photo: str) -> bool:
        return any(photo in photos for photos in self.photo_ids.values())

    def _in_story_order(self, files: dict[str, Path]) -> dict[str, Path]:
        """Returns the files of the photos that the stories use, in the order in which they use them."""
        return {photo: files[photo] for photos in self.photo_ids.values() for photo in photos if photo in files}

    def _training_vectors(self, vectors: Vectors) -> list[np.ndarray]:
        return [vectors[photo] for photo in self.photo_ids["train"] if photo in vectors]

    @functools.cached_property
    def _photo_files(self) -> dict[str, Path]:
        if self._own_photo_files is not None:
            return self._own_photo_files
        folders = [self.sources.photos] if self.sources.photos else [*self.sources.more_vist, self.sources.vist or ""]
        files: dict[str, Path] = {}
        for folder in folders:
            files |= photo_files.find_photos(folder, self._is_used)
        return photo_files.without_notices(self._in_story_order(files))

    def _precomputed(self, folder: PathLike) -> Space:
        """Returns the space of the features in a user's `.npy` files."""
        files = self._in_story_order(photo_files.find_arrays(folder, self._is_used))
        self._files_read |= {("array", photo): path for photo, path in files.items()}
        vectors = features.read_arrays(files)
        training = self._training_vectors(vectors)
        if not training:
            raise UserError(f"{folder}: holds no ID.npy file for any training photo")
        centre = features.mean_direction(training)
        return Space(features.centre_all(vectors, centre), centre)

    def _embedded(self, model: str) -> Space:
        """Returns the space of the photos that have a file, as the named model embeds them."""
        embedder = PhotoEmbedder(model, self.config.dtype, self._devices)
        files = self._photo_files
        counts = set(hosts.gather(len(files)))
        if len(counts) > 1:
            raise UserError(f"every host must see the same photos; they find from {min(counts)} to {max(counts)}")
        vectors = features.embed_files(embedder, files)
        self._unreadable |= files.keys() - vectors.keys()
        self._files_read |= {("photo", photo): files[photo] for photo in vectors}
        role = "siglip" if model == self.config.siglip else "backbone"
        self._files_read["preprocessor", role] = embedder.model.folder / "preprocessor_config.json"
        centre = self._centre(model, embedder, self._training_vectors(vectors))
        return Space(features.centre_all(vectors, centre), centre)

    def _centre(self, model: str, embedder: PhotoEmbedder, sample: list[np.ndarray]) -> np.ndarray:
        """Returns the mean photo: of `centre_photos`, or of the training photos, or else the bundled model's."""
        if self.lexicon:
            return self.lexicon.siglip_centre if model == self.config.siglip else self.lexicon.photo_centre
        if self.sources.centre_photos:
            held_out = self._photos_outside("train")
            files = photo_files.any_photos(self.sources.centre_photos, lambda photo: photo not in held_out)
            vectors = features.embed_files(embedder, files)
            self._files_read |= {("centre", photo): files[photo] for photo in vectors}
            sample = list(vectors.values())
            if self.sources.centre_captions and model == self.config.siglip:
                return self._centre_by_captions(self.sources.centre_captions, vectors)
        if len(sample) >= _MIN_CENTRE_PHOTOS:
            return features.mean_direction(sample)
        starter = ModelFolder.load(STARTER)
        if not self.sources.centre_photos and same_model(starter.recipe.data.siglip, model):
            _log.info("Too few training photos have files; using the bundled mean photo.")
            return starter.parts["lexicon"].arrays["siglip_centre"]
        raise UserError(
            f"{model} needs the mean of at least {_MIN_CENTRE_PHOTOS} photos outside val and test, and "
            f"{self.sources.centre_photos or 'the training split'} has {len(sample)}; name more with --centre_photos"
        )

    def _centre_by_captions(self, path: PathLike, photos: Vectors) -> np.ndarray:
        """Estimates the mean training photo from other photos, and from their captions in the file at `path`."""
        self._files_read["centre", "captions"] = Path(path)
        texts_by_name = {Path(name).stem: texts for name, texts in _read_lists(path, "captions").items() if texts}
        photo_texts = {name: texts_by_name[name] for name in photos if name in texts_by_name}
        captions = features.embed_captions(self.text_embedder, photo_texts)
        if len(captions) < _MIN_CENTRE_PHOTOS:
            raise UserError(
                f"{path}: has captions for {len(captions)} of --centre_photos; {_MIN_CENTRE_PHOTOS} are needed"
            )
        return features.likely_mean(photos, captions, self._mean_caption)


def _read_written(
    root: PathLike, folder: PathLike, config: DataConfig
) -> tuple[dict[str, list[vist.VistStory]], dict[str, dict[str, list[str]]]]:
    """Returns each split's stories and captions. Of VIST's, only the test split and these photos' captions are read."""
    stories = written.read(folder, config.voices)
    all_captions = vist.read_captions(root, "train")
    captions = {}
    for split, told in stories.items():
        photos = sorted({photo for story in told for photo in story.photo_ids} & all_captions.keys())
        captions[split] = {photo: all_captions[photo] for photo in photos}
    if vist.stories_file(root, "test").exists():
        stories["test"] = vist.read_stories(root, "test")
        captions["test"] = vist.read_captions(root, "test")
    return stories, captions


def _is_whole(story: vist.VistStory) -> bool:
    """Says whether a story has all its sentences, and five photos unless it is a user's own or model-written."""
    has_its_photos = bool(story.roles) or len(story.photo_ids) == WINDOW
    return has_its_photos and all(story.sentences)


def _read_lists(path: PathLike, what: str) -> dict[str, list[str]]:
    """Reads a JSON object from photos to lists of texts, which messages call `what`."""
    content = read_json(path)
    if not isinstance(content, dict):
        raise UserError(f"{path}: must be a JSON object from photos to lists of {what}")
    for photo, texts in content.items():
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise UserError(f"{path}: the {what} of photo {photo} must be a list of strings")
    return {photo.strip(): [cleaned(text, path) for text in texts] for photo, texts in content.items()}


def read_tags(path: PathLike) -> dict[str, list[str]]:
    """Reads a user's tags as concepts. A photo whose tags give none is left out."""
    tags = {photo: concepts_in(" ".join(words)) for photo, words in _read_lists(path, "tags").items()}
    return {photo: lemmas for photo, lemmas in tags.items() if lemmas}
