"""Learns the lexicon from a corpus's training split, and turns its stories into examples."""

import collections
import dataclasses
import hashlib
import itertools
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int
from tqdm import tqdm

from vst_jax.concepts import occasions, tagger
from vst_jax.concepts.graph import ConceptGraph
from vst_jax.concepts.graph_learning import Observation, learn_graph
from vst_jax.concepts.lexicon import Lexicon
from vst_jax.data import conceptnet, features
from vst_jax.data.corpus import Corpus
from vst_jax.data.vist import VistStory
from vst_jax.errors import UserError
from vst_jax.parallel.padding import padded
from vst_jax.text import treebank
from vst_jax.text.lemmas import concept_ids, count_concepts, known_forms
from vst_jax.types.examples import Example
from vst_jax.types.windows import split_album

_FOLDS = 5
_ALL_FOLDS = -1  # In a list with an entry that leaves out each fold, the last entry leaves out none.
_TAG_BATCH = 1024  # This many photos are tagged at a time.
_COVARIANCE_PHOTOS = 20_000


def _fold(album: str) -> int:
    return zlib.crc32(album.encode()) % _FOLDS


def _vocabulary(corpus: Corpus) -> tuple[list[str], Int[np.ndarray, " words"], Int[np.ndarray, " words"]]:
    """Returns the words, how many passages use each, and how many photos each describes."""
    config = corpus.config
    in_stories = count_concepts(text for story in corpus.stories["train"] for text in story.sentences)
    if corpus.given_tags is None:
        in_captions = count_concepts(map(" ".join, corpus.captions["train"].values())) or in_stories
        as_tags = {
            word: count
            for word, count in in_captions.items()
            if count >= config.tag_min_count and word not in tagger.NOT_TAGS
        }
    else:
        tag_lists = (corpus.given_tags.get(photo, [])[: config.tags] for photo in corpus.photo_ids["train"])
        as_tags = collections.Counter(word for tags in tag_lists for word in tags)
    if not as_tags:
        raise UserError(f"no word describes {config.tag_min_count} training photos; lower --config.data.tag_min_count")
    words = sorted(as_tags.keys() | {word for word, count in in_stories.items() if count >= config.min_count})
    story_counts, tag_counts = np.array([(in_stories[word], as_tags.get(word, 0)) for word in words], np.int32).T
    return words, story_counts, tag_counts


class ExampleMaker:
    """Learns a corpus's lexicon, and then makes an example of any of its stories.

    A graph or a tagger that had read a story would rank that story's own words first, and the selector would come to
    trust them too much. So a training album's tags and candidates come from ones that were learned without it.
    """

    def __init__(self, corpus: Corpus, training: Sequence[VistStory], other_texts: Iterable[str] = ()) -> None:
        """Learns from the usable `training` stories. The words of `other_texts` become known, but not concepts."""
        self._corpus = corpus
        self._training = training
        self._training_albums = {story.album_id for story in training}
        self._fold_of_photo = {photo: _fold(story.album_id) for story in training for photo in story.photo_ids}
        self._names = treebank.learn_names(text for story in corpus.stories["train"] for text in story.originals)
        self._fold_graphs: list[ConceptGraph] = []
        self.edges = np.zeros((0, 2), int)  # ConceptNet's edges between words of the vocabulary.
        self.lexicon = self._extend(corpus.lexicon) if corpus.lexicon else self._learn(other_texts)

    def _extend(self, lexicon: Lexicon) -> Lexicon:
        """Returns another model's lexicon, in which each word of the user's stories is known too."""
        self._ids = lexicon.ids
        self._tags = self._tag_photos([lexicon.tag_vectors], lexicon.tag_counts)
        texts_twice = (text for story in self._training for text in story.originals * 2)
        return dataclasses.replace(lexicon, forms=known_forms(texts_twice, self._ids) | lexicon.forms)

    def _learn(self, other_texts: Iterable[str]) -> Lexicon:
        corpus = self._corpus
        words, story_counts, tag_counts = _vocabulary(corpus)
        self._ids = {word: index for index, word in enumerate(words)}
        if corpus.sources.conceptnet:
            self.edges = conceptnet.read_edges(corpus.sources.conceptnet, self._ids)
        embeddings = self._embed(words, [tagger.PROMPT])
        tag_vectors = self._tag_vectors(embeddings, tag_counts > 0)
        self._tags = self._tag_photos(tag_vectors, tag_counts)

        observations = [self._observe(story) for story in tqdm(self._training, "finding concepts")]
        if corpus.config.ranked:
            for fold in tqdm(range(_FOLDS), "learning graphs"):
                others = [story for story in observations if _fold(story.album) != fold]
                self._fold_graphs.append(learn_graph(others, story_counts, self.edges, corpus.config))
        story_texts = (text for story in corpus.stories["train"] for text in story.sentences)
        return Lexicon(
            words=words,
            embeddings=embeddings,
            story_counts=story_counts,
            tag_counts=tag_counts,
            photo_centre=corpus.backbone.centre,
            siglip_centre=corpus.siglip.centre if corpus.given_tags is None else np.zeros(0, np.float32),
            graph=learn_graph(observations, story_counts, self.edges, corpus.config),
            tag_vectors=tag_vectors[_ALL_FOLDS],
            forms=known_forms([*story_texts, *other_texts], self._ids),
        )

    def learn_occasions(self) -> occasions.Occasions | None:
        """Returns the occasions of the training stories, if they have more than one to choose among."""
        counts = collections.Counter(story.occasion for story in self._training if story.occasion)
        if len(counts) < 2:
            return None
        names = sorted(counts)
        vectors = self._embed(names, occasions.PROMPTS)
        return occasions.Occasions(names, vectors, np.array([counts[name] for name in names], np.int32))

    def _embed(self, words: list[str], prompts: Sequence[str]) -> Float[np.ndarray, "words width"]:
        """Returns each word's centred embedding, which is the mean over the prompts that it is put into."""
        texts = [[prompt.format(word) for word in words] for prompt in prompts]
        by_text = features.embed_texts(self._corpus.text_embedder, list(itertools.chain(*texts)))
        vectors = np.mean([[by_text[text] for text in row] for row in texts], axis=0)
        return tagger.centred(vectors, features.mean_direction(vectors))

    def _observe(self, story: VistStory) -> Observation:
        tags = [self._tags[photo][self._tags[photo] >= 0].tolist() for photo in story.photo_ids]
        return Observation(story.album_id, tags, [concept_ids(text, self._ids) for text in story.sentences])

    def _tag_vectors(
        self, embeddings: Float[np.ndarray, "words width"], is_tag: Bool[np.ndarray, " words"]
    ) -> list[Float[np.ndarray, "tags width"]]:
        """Returns the tags' vectors without each fold, and last with all folds.

        A vector is the word's embedding plus the photos that are captioned with it, whitened. If the recipe does not
        learn from those, there is one entry, of the embeddings alone.
        """
        corpus = self._corpus
        if not corpus.config.tag_examples or corpus.given_tags is not None:
            return [embeddings[is_tag]]
        fold_sums = np.zeros((_FOLDS, *embeddings.shape), np.float32)
        for photo, fold in self._fold_of_photo.items():
            captions = corpus.captions["train"].get(photo, ())
            uses = collections.Counter(word for text in captions for word in concept_ids(text, self._ids))
            fold_sums[fold, list(uses)] += np.sqrt(list(uses.values()))[:, None] * corpus.siglip.vectors[photo]
        total = fold_sums.sum(axis=0) + corpus.config.tag_examples * embeddings
        sample = [corpus.siglip.vectors[photo] for photo in self._fold_of_photo][:_COVARIANCE_PHOTOS]
        whitening = tagger.whitening(np.stack(sample))
        return [tagger.unit((total - left_out)[is_tag] @ whitening) for left_out in (*fold_sums, 0)]

    def _tag_photos(
        self, vectors: list[Float[np.ndarray, "tags width"]], counts: Int[np.ndarray, " words"]
    ) -> dict[str, np.ndarray]:
        """Returns the tags of every photo: the user's, or the best by the vectors that left its fold out."""
        config = self._corpus.config
        given_tags = self._corpus.given_tags
        if given_tags is not None:
            rows = [[self._ids[word] for word in words if word in self._ids] for words in given_tags.values()]
            return dict(zip(given_tags, padded(rows, config.tags), strict=True))
        photo_features = self._corpus.siglip.vectors
        photos_by_fold = collections.defaultdict(list)
        for photo in photo_features:
            photos_by_fold[self._fold_of_photo.get(photo, _ALL_FOLDS) if len(vectors) > 1 else _ALL_FOLDS].append(photo)
        tags: dict[str, np.ndarray] = {}
        for fold, photos in photos_by_fold.items():
            for batch in itertools.batched(photos, _TAG_BATCH):
                stacked = np.stack([photo_features[photo] for photo in batch])
                best = tagger.tag(stacked, vectors[fold], counts, config.tag_prior, config.tags)
                tags.update(zip(batch, best, strict=True))
        return tags

    def passages(self, story: VistStory) -> list[str]:
        """Returns a story's passages as prose, which a user's own already are."""
        if story.roles:
            return list(story.originals)
        return [treebank.detokenise(text.split(), self._names) for text in story.sentences]

    def example(self, story: VistStory) -> Example:
        """Returns a story with its photos' features, tags and candidates, and the candidates that it uses."""
        corpus = self._corpus
        photos = story.photo_ids
        is_held_out = self._fold_graphs and story.album_id in self._training_albums
        graph = self._fold_graphs[_fold(story.album_id)] if is_held_out else self.lexicon.graph
        window = graph.window(
            features=np.stack([corpus.backbone.vectors[photo] for photo in photos]),
            roles=story.roles or split_album(range(len(photos)))[0].roles,
            tags=np.stack([self._tags[photo] for photo in photos]),
            config=corpus.config,
        )
        if corpus.config.written:
            window = dataclasses.replace(window, captions=story.captions or ("",) * len(photos))
        used = [concept_ids(text, self._ids) for text in story.sentences]
        return Example(
            story_id=story.story_id,
            album_id=story.album_id,
            photo_ids=list(photos),
            is_caption=np.array([photo in corpus.captioned for photo in photos]),
            window=window,
            passages=self.passages(story),
            tokenised=list(story.sentences),
            gold=np.stack([np.isin(row, words) for row, words in zip(window.candidates, used, strict=True)]),
            planned=np.zeros((len(photos), 0), np.int32),
            note=story.note,
            title=story.title,
            voice=story.voice,
        )

    def fingerprint(self, *more: object) -> str:
        """Returns a digest that tells a training run whether this is still the text that it began on."""
        stories = [(story.photo_ids, story.sentences) for story in self._training]
        more += tuple((story.note, story.title, story.voice, story.captions) for story in self._training if story.title)
        captioned = sorted(self._corpus.captioned & self._corpus.photo_ids["train"].keys())
        return hashlib.sha256(repr((stories, captioned, self.lexicon.words, *more)).encode()).hexdigest()
