"""Learns the lexicon from a corpus's training split, and turns its stories into examples."""

import collections
import dataclasses
import hashlib
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
from tqdm import tqdm

from vst_jax.concepts import tagger
from vst_jax.concepts.graph import ConceptGraph
from vst_jax.concepts.graph_learning import Observation, learn_graph
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.data import batches, conceptnet, features
from vst_jax.data.batches import Example
from vst_jax.data.corpus import Corpus
from vst_jax.data.vist import VistStory
from vst_jax.errors import UserError
from vst_jax.parallel.padding import padded
from vst_jax.text import treebank
from vst_jax.text.lemmas import concepts_in, count_concepts, known_forms

_FOLDS = 5
_TAG_BATCH = 1024
_SAMPLE = 20_000  # Photos that give the covariance.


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


class Examples:
    """A graph or a tagger that had read a story would rank that story's own words first, and the selector would come
    to trust them too much. So a training album's tags and candidates come from ones that were learned without it."""

    def __init__(self, corpus: Corpus, training: Sequence[VistStory], other_texts: Iterable[str] = ()) -> None:
        self._corpus, self._training = corpus, training
        self._folds = {photo: _fold(story.album_id) for story in training for photo in story.photo_ids}
        self._training_albums = {story.album_id for story in training}
        self._names = treebank.learn_names(text for story in corpus.stories["train"] for text in story.originals)
        self._fold_graphs: list[ConceptGraph] = []
        self.edges = np.zeros((0, 2), int)  # ConceptNet's, between words of the vocabulary.
        if given := corpus.lexicon:
            self._ids = given.ids
            self._tags = self._tag_photos([given.tag_vectors], given.tag_counts)
            texts = (text for story in training for text in story.originals * 2)  # Each of a user's words is known.
            self.lexicon = dataclasses.replace(given, forms=known_forms(texts, self._ids) | given.forms)
        else:
            self.lexicon = self._learn(other_texts)

    def _learn(self, other_texts: Iterable[str]) -> Lexicon:
        corpus, config = self._corpus, self._corpus.config
        words, story_counts, tag_counts = _vocabulary(corpus)
        self._ids = {word: index for index, word in enumerate(words)}
        if corpus.sources.conceptnet:
            self.edges = conceptnet.read_edges(corpus.sources.conceptnet, self._ids)
        prompts = features.embed_texts(corpus.text_embedder, map(tagger.PROMPT.format, words))
        vectors = np.stack([prompts[tagger.PROMPT.format(word)] for word in words])
        embeddings = tagger.centred(vectors, features.mean_direction(vectors))
        tag_vectors = self._tag_vectors(embeddings, tag_counts > 0)
        self._tags = self._tag_photos(tag_vectors, tag_counts)

        def observe(story: VistStory) -> Observation:
            tags = [self._tags[photo][self._tags[photo] >= 0].tolist() for photo in story.photo_ids]
            return Observation(story.album_id, tags, [self._word_ids(text) for text in story.sentences])

        seen = list(map(observe, tqdm(self._training, "finding concepts")))
        for fold in tqdm(range(_FOLDS), "learning graphs") if config.ranked else ():
            others = [story for story in seen if _fold(story.album) != fold]
            self._fold_graphs.append(learn_graph(others, story_counts, self.edges, config))
        graph = learn_graph(seen, story_counts, self.edges, config)
        centres = corpus.backbone.centre, corpus.siglip.centre if corpus.given_tags is None else np.zeros(0, np.float32)
        told = (text for story in corpus.stories["train"] for text in story.sentences)
        forms = known_forms([*told, *other_texts], self._ids)
        return Lexicon(words, embeddings, story_counts, tag_counts, *centres, graph, tag_vectors[-1], forms)

    def _word_ids(self, text: str) -> list[int]:
        return [self._ids[word] for word in concepts_in(text) if word in self._ids]

    def _tag_vectors(self, embeddings: np.ndarray, taggable: np.ndarray) -> list[np.ndarray]:
        """Without each fold, and last with all: a word's embedding plus the photos captioned with it, whitened."""
        corpus = self._corpus
        if not corpus.config.tag_examples or corpus.given_tags is not None:
            return [embeddings[taggable]]
        sums = np.zeros((_FOLDS, *embeddings.shape), np.float32)
        for photo, fold in self._folds.items():
            captions = corpus.captions["train"].get(photo, ())
            uses = collections.Counter(word for text in captions for word in self._word_ids(text))
            sums[fold, list(uses)] += np.sqrt(list(uses.values()))[:, None] * corpus.siglip.vectors[photo]
        whole = sums.sum(axis=0) + corpus.config.tag_examples * embeddings
        whitening = tagger.whitening(np.stack([corpus.siglip.vectors[photo] for photo in self._folds][:_SAMPLE]))
        return [tagger.unit((whole - part)[taggable] @ whitening) for part in (*sums, 0)]

    def _tag_photos(self, vectors: list[np.ndarray], counts: np.ndarray) -> dict[str, np.ndarray]:
        config, given = self._corpus.config, self._corpus.given_tags
        if given is not None:
            rows = [[self._ids[word] for word in words if word in self._ids] for words in given.values()]
            return dict(zip(given, padded(rows, config.tags), strict=True))
        seen, groups = self._corpus.siglip.vectors, collections.defaultdict(list)
        tags: dict[str, np.ndarray] = {}
        for photo in seen:
            groups[self._folds.get(photo, -1) if len(vectors) > 1 else -1].append(photo)
        for fold, photos in groups.items():
            for part in (photos[start : start + _TAG_BATCH] for start in range(0, len(photos), _TAG_BATCH)):
                stacked = np.stack([seen[photo] for photo in part])
                found = tagger.tag(stacked, vectors[fold], counts, config.tag_prior, config.tags)
                tags |= dict(zip(part, found, strict=True))
        return tags

    def passages(self, story: VistStory) -> list[str]:
        """As prose, which a user's own already are."""
        if story.roles:
            return list(story.originals)
        return [treebank.detokenise(text.split(), self._names) for text in story.sentences]

    def __call__(self, story: VistStory) -> Example:
        held_out = self._fold_graphs and story.album_id in self._training_albums
        graph = self._fold_graphs[_fold(story.album_id)] if held_out else self.lexicon.graph
        tags = np.stack([self._tags[photo] for photo in story.photo_ids])
        candidates, ties = graph.candidates(tags, self._corpus.config)
        gold = [np.isin(row, self._word_ids(text)) for row, text in zip(candidates, story.sentences, strict=True)]
        window = {
            "photo_ids": list(story.photo_ids),
            "sentences": list(story.sentences),
            "passages": self.passages(story),
            "roles": np.array(story.roles or batches.windows(len(tags))[0][1], np.int32),
            "features": np.stack([self._corpus.backbone.vectors[photo] for photo in story.photo_ids]),
            "is_caption": np.array([photo in self._corpus.captioned for photo in story.photo_ids]),
            "tags": tags,
            "candidates": candidates,
            "ties": ties,
            "gold": np.stack(gold),
        }
        return {"story_id": story.story_id, "album_id": story.album_id} | batches.filled(window)

    def fingerprint(self, *more: object) -> str:
        """Tells a training run whether this is still the data that it began on."""
        told = [(story.photo_ids, story.sentences) for story in self._training]
        captioned = sorted(self._corpus.captioned & self._corpus.photo_ids["train"].keys())
        return hashlib.sha256(repr((told, captioned, self.lexicon.words, *more)).encode()).hexdigest()


def _fold(album: str) -> int:
    return zlib.crc32(album.encode()) % _FOLDS
