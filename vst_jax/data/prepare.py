"""`vst prepare`: from VIST's files to a dataset that is ready for training."""

import collections
import contextlib
import dataclasses
import hashlib
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from vst_jax import buckets, hosts, parallel
from vst_jax.concepts import tagger, treebank
from vst_jax.concepts.graph_learning import Observation, learn_graph
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.concepts.words import concepts_in, count_concepts
from vst_jax.config import DataConfig, anchored, differences
from vst_jax.data import conceptnet, dataset, features, image_chat, utterances
from vst_jax.data.batches import Example
from vst_jax.data.corpus import Corpus, Sources
from vst_jax.data.dataset import Prepared
from vst_jax.data.embedders import BertEmbedder
from vst_jax.data.vist import VistStory
from vst_jax.errors import UserError
from vst_jax.files import PathLike, as_path, replacing

_FOLDS = 5
_TAG_BATCH = 1024


def prepare(config: DataConfig, sources: Sources, data: PathLike, mode: str = "jit") -> Prepared:
    """Writes `data/prepared`. The vocabulary and all statistics come from the training split alone.

    Every host of a cluster calls it, and embeds its share of the photos and captions, under jit or pmap by `mode`.
    """
    config = anchored(config)
    hosts.together(lambda: _check_sources(config, sources))
    with contextlib.ExitStack() as stack:
        draft: Any = hosts.on_leader(lambda: stack.enter_context(_replacing(config, data)))
        devices = parallel.own_devices(mode)
        corpus = hosts.together(lambda: Corpus(sources, config, devices))
        chat, chat_report = hosts.together(
            lambda: image_chat.read(sources.image_chat) if sources.image_chat else ({}, {})
        )
        splits, report = {}, {}
        for split in corpus.stories:
            splits[split], report[split] = corpus.usable(split)
        if not splits["train"]:
            raise UserError(
                f"{sources.vist}: no training story has all five photos ({report['train']['photos_missing']} photos "
                "are missing); give their files with --photos, or their captions in dii/"
            )
        examples = _Examples(corpus, splits["train"])
        parts = {"lexicon": examples.lexicon.to_part()}
        if chat:
            bert = BertEmbedder(config.bert, config.dtype, devices) if config.bert else None
            passages = (passage for story in splits["train"] for passage in examples.passages(story))
            parts["traits"] = utterances.learn_traits(chat["train"], passages, bert).to_part()
        manifest = {
            "config": dataclasses.asdict(config),
            "takes_photos": not (sources.features or sources.tags),
            "fingerprint": examples.fingerprint(*chat.get("train", [])),
            "trained_albums": sorted({story.album_id for story in corpus.stories["train"]}),
            "report": {split: report.get(split, {}) | chat_report.get(split, {}) for split in report | chat_report},
        }

        def write() -> None:
            dataset.write(dataset.Stories, draft, splits, examples)
            if chat:
                dataset.write(dataset.Utterances, draft, chat, utterances.example)
            dataset.write_rest(draft, parts, manifest)

        hosts.on_leader(write)
        hosts.together(stack.close)
    return hosts.together(lambda: Prepared.open(data))


def _replacing(config: DataConfig, data: PathLike) -> contextlib.AbstractContextManager[Path]:
    folder = as_path(data, dataset.FOLDER)
    # In a bucket, a folder with no manifest is an upload that was cut short.
    there = (folder / dataset.MANIFEST if buckets.holds(folder) else folder).exists()
    if there and (changed := differences(Prepared.open(data).config, config, "data")):
        raise UserError(f"{data}: holds data of another recipe ({changed}); choose another --data folder")
    return replacing(folder, dataset.MANIFEST)


def _check_sources(config: DataConfig, sources: Sources) -> None:
    for name, title in (("conceptnet", "ConceptNet"), ("image_chat", "Image-Chat")):
        if getattr(config, name) != bool(getattr(sources, name)):
            need = f"needs {title}: give" if getattr(config, name) else f"has data.{name} off, and would not use"
            raise UserError(f"this recipe {need} --{name}")
    for name, path in dataclasses.asdict(sources).items():
        if path and not Path(path).exists():
            raise UserError(f"--{name} {path}: no such file or folder")


def _vocabulary(corpus: Corpus) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The words, how many passages use each, and how many photos each describes."""
    config = corpus.config
    in_stories = count_concepts(text for story in corpus.stories["train"] for text in story.sentences)
    if corpus.given_tags is None:
        described = count_concepts(map(" ".join, corpus.captions["train"].values())) or in_stories
        as_tags = {w: n for w, n in described.items() if n >= config.tag_min_count and w not in tagger.NOT_TAGS}
    else:
        given = (corpus.given_tags.get(photo, [])[: config.tags] for photo in corpus.photo_ids["train"])
        as_tags = collections.Counter(word for tags in given for word in tags)
    if not as_tags:
        raise UserError(f"no word describes {config.tag_min_count} training photos; lower --config.data.tag_min_count")
    words = sorted(as_tags.keys() | {word for word, count in in_stories.items() if count >= config.min_count})
    story_counts, tag_counts = np.array([(in_stories[word], as_tags.get(word, 0)) for word in words], np.int32).T
    return words, story_counts, tag_counts


class _Examples:
    """Learns the lexicon, and then turns stories into examples."""

    def __init__(self, corpus: Corpus, training: Sequence[VistStory]) -> None:
        self._corpus, self._training, config = corpus, training, corpus.config
        words, story_counts, tag_counts = _vocabulary(corpus)
        self._ids = {word: index for index, word in enumerate(words)}
        edges = np.zeros((0, 2), int)
        if corpus.sources.conceptnet:
            edges = conceptnet.read_edges(corpus.sources.conceptnet, self._ids)
        prompts = features.embed_texts(corpus.text_embedder, map(tagger.PROMPT.format, words))
        vectors = np.stack([prompts[tagger.PROMPT.format(word)] for word in words])
        embeddings = tagger.centred(vectors, features.mean_direction(vectors))
        self._tags = self._tag_photos(embeddings, tag_counts)
        self._names = treebank.learn_names(text for story in corpus.stories["train"] for text in story.originals)

        def observe(story: VistStory) -> Observation:
            tags = [self._tags[photo][self._tags[photo] >= 0].tolist() for photo in story.photo_ids]
            return Observation(story.album_id, tags, [self._word_ids(text) for text in story.sentences])

        seen = list(map(observe, tqdm(training, "finding concepts")))
        graph = learn_graph(seen, story_counts, edges, config)
        # A graph that had read a story would rank that story's own words first, and the selector would come to trust
        # the ranking too much. So each training album's candidates come from a graph learned without it.
        self._fold_graphs = [
            learn_graph([story for story in seen if _fold(story.album) != fold], story_counts, edges, config)
            for fold in tqdm(range(_FOLDS if config.ranked else 0), "learning graphs", disable=not config.ranked)
        ]
        self._training_albums = {story.album_id for story in training}
        siglip_centre = corpus.siglip.centre if corpus.given_tags is None else np.zeros(0, np.float32)
        centres = corpus.backbone.centre, siglip_centre
        self.lexicon = Lexicon(words, embeddings, story_counts, tag_counts, *centres, graph)

    def _word_ids(self, text: str) -> list[int]:
        return [self._ids[word] for word in concepts_in(text) if word in self._ids]

    def _tag_photos(self, embeddings: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
        config, given = self._corpus.config, self._corpus.given_tags
        if given is not None:
            known = {photo: [self._ids[word] for word in row if word in self._ids] for photo, row in given.items()}
            return {
                photo: np.array((row + [-1] * config.tags)[: config.tags], np.int32) for photo, row in known.items()
            }
        vectors = self._corpus.siglip.vectors
        photos = list(vectors)
        tags: dict[str, np.ndarray] = {}
        for start in tqdm(range(0, len(photos), _TAG_BATCH), "tagging", unit=" batches"):
            part = photos[start : start + _TAG_BATCH]
            batch = np.stack([vectors[photo] for photo in part])
            tags.update(zip(part, tagger.tag(batch, embeddings, counts, config.tag_prior, config.tags), strict=True))
        return tags

    def passages(self, story: VistStory) -> list[str]:
        return [treebank.detokenise(text.split(), self._names) for text in story.sentences]

    def __call__(self, story: VistStory) -> Example:
        held_out = self._fold_graphs and story.album_id in self._training_albums
        graph = self._fold_graphs[_fold(story.album_id)] if held_out else self.lexicon.graph
        tags = np.stack([self._tags[photo] for photo in story.photo_ids])
        candidates, ties = graph.candidates(tags, self._corpus.config)
        gold = [np.isin(row, self._word_ids(text)) for row, text in zip(candidates, story.sentences, strict=True)]
        return {
            "story_id": story.story_id,
            "album_id": story.album_id,
            "photo_ids": list(story.photo_ids),
            "sentences": list(story.sentences),
            "passages": self.passages(story),
            "features": np.stack([self._corpus.backbone.vectors[photo] for photo in story.photo_ids]),
            "is_caption": np.array([photo in self._corpus.captioned for photo in story.photo_ids]),
            "tags": tags,
            "candidates": candidates,
            "ties": ties,
            "gold": np.stack(gold),
        }

    def fingerprint(self, *more: object) -> str:
        """Tells a training run whether this is still the data that it began on."""
        told = [(story.photo_ids, story.sentences) for story in self._training]
        captioned = sorted(self._corpus.captioned & self._corpus.photo_ids["train"].keys())
        return hashlib.sha256(repr((told, captioned, self.lexicon.words, *more)).encode()).hexdigest()


def _fold(album: str) -> int:
    return zlib.crc32(album.encode()) % _FOLDS
