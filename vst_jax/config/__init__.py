"""Typed recipes. The defaults here are the default recipe; the files in `configs/` change what they need."""

import dataclasses
from dataclasses import dataclass, field

from vst_jax.config.settings import base_model, between, check_settings, differences, earlier_model, one_of, resumable
from vst_jax.errors import UserError

SIGLIP = "google/siglip-base-patch16-224"
SPLITS = ("train", "val", "test")
WINDOW = 5  # The photos a model sees at once: a VIST story has five.
DTYPES = ("float32", "bfloat16")
PARALLEL = ("jit", "pmap")
LAYOUTS = ("jsonl", "album", "challenge")
PROTOCOLS = ("album", "challenge")


@dataclass
class DataConfig:
    """What `vst prepare` depends on. Recipes that agree here can share prepared data."""

    backbone: str = base_model(SIGLIP)  # Gives the photo features: a SigLIP or a ResNet.
    siglip: str = base_model(SIGLIP)  # Gives the tags and the word embeddings.
    dtype: str = one_of("bfloat16", *DTYPES)
    caption_splits: tuple[str, ...] = ("train", "val")  # Where captions may stand in for a photo with no file.
    tags: int = between(10, 1)  # Seed concepts a photo.
    tag_min_count: int = between(8, 1)  # Photos whose captions must use a word for it to be a tag.
    tag_prior: float = between(0.5, 0)  # Weight of a word's log frequency beside its standardised cosine.
    # A tag's vector moves towards the training photos whose captions use it, as if it were so many of them.
    # Zero leaves it where it is.
    tag_examples: float = between(4.0, 0)
    candidates: int = between(100, 1)  # K.
    min_count: int = between(5, 1)  # Uses in the training stories that make a word a concept.
    conceptnet: bool = False  # Expand the seeds along ConceptNet's edges.
    associations: bool = True  # Expand the seeds along associations learned from the training stories.
    ranked: bool = True  # Keep the K strongest candidates; the paper keeps K at random.
    lexicon_from: str = earlier_model()  # A model folder whose words and graph to use, in place of learning them.
    image_chat: bool = True  # Also prepare Image-Chat's utterances, which personas are learned from.
    bert: str = base_model("")  # Gives the persona vectors, and the classifiers' word pieces.


@dataclass
class Schedule:
    """One stage of training with Adam. Zero epochs skip the stage."""

    epochs: float = between(1.0, 0)
    batch_size: int = between(16, 1)  # Stories a step, over all devices.
    learning_rate: float = between(4e-4, 0)
    warmup: float = between(0.05, 0, 1)  # Share of the steps.
    final_rate: float = between(0.05, 0, 1)  # The rate falls along a cosine to this share of itself.
    weight_decay: float = between(0.01, 0)
    clip_norm: float = between(1.0, 1e-6)
    microbatches: int = resumable(between(1, 1))  # A device takes its share of a batch in so many parts.
    validate_every: float = between(1.0, 1e-6)  # In epochs.
    keep: str = one_of("last", "best")  # Which checkpoint the stage hands on; the best is by validation loss.


@dataclass
class CliqueConfig:
    """The τ search."""

    tau: float = between(0.3, 1e-9, 1)
    tau_step: float = between(0.9, 0.01, 0.99)  # τ is multiplied by this each round.
    tau_floor: float = between(1e-4, 1e-9, 1)
    min_size: int = between(19, 2)
    max_size: int = between(27, 2)
    min_cliques: int = between(5, 1)
    budget: int = between(50_000, 1)  # Bron–Kerbosch calls a story, over all rounds.
    distinct: bool = True  # A word competes under its likeliest photo alone.
    cover: int = between(5, 0)  # A photo with none of its first so many tags in the clique gets the likeliest of them.


@dataclass
class SelectorConfig:
    kind: str = "mcsm"  # A module of `vst_jax.selectors`.
    start_from: str = earlier_model()  # A model's safetensors file, to continue from or, with zero epochs, to reuse.
    width: int = between(128, 2)
    heads: int = between(4, 1)
    layers: int = between(2, 0)
    dropout: float = between(0.2, 0, 0.99)
    feature_noise: float = between(2.0, 0)  # Length of the noise added to a unit-length feature in training.
    hints: bool = True  # Give each node its cosine to the photo, its tie to the seeds and its frequency.
    loss: str = one_of("log", "squared")
    pairs: str = one_of("story", "passage")  # Where a node's word must be, for the node to be gold in M_C.
    lambda_c: float = between(3.0, 0)  # λ1 of Eq. 5.
    lambda_i: float = between(1.0, 0)  # λ2 of Eq. 5.
    # Concepts a photo for Rand, frequency and I2C; for SSM, the least on average.
    picks: int = resumable(between(3, 0))
    threshold: float = resumable(between(0.8, 0, 1))  # The attention that C_Attn takes as a pick.
    cliques: CliqueConfig = resumable(field(default_factory=CliqueConfig))
    schedule: Schedule = field(default_factory=lambda: Schedule(epochs=3.0, learning_rate=2e-3, weight_decay=0.2))


@dataclass
class ClassifierConfig:
    """The personas of Prabhumoye et al. (2019), and their classifiers."""

    personas: str = one_of("none", "paper", "discovered")  # Its five, or the most separable clusters of traits.
    start_from: str = earlier_model()  # The classifier.safetensors of a model folder, to reuse with its personas.
    clusters: int = between(40, 2)
    count: int = between(5, 2)  # Of the personas.
    reads: str = one_of("plain", "embeddings", "encoder")  # Embeddings of its own, BERT's, or BERT's states.
    layers: int = between(9, 1)  # Of BERT, as the encoder.
    negatives: str = one_of("sampled", "weighted")  # How each classifier's set is balanced.
    width: int = between(128, 1)
    filters: int = between(100, 1)  # For each window size.
    dropout: float = between(0.5, 0, 0.99)
    schedule: Schedule = field(default_factory=lambda: Schedule(6.0, 32, 1e-3, keep="best"))


@dataclass
class WriterConfig:
    kind: str = "bart"  # A module of `vst_jax.writers`.
    start_from: str = earlier_model()  # As the selector's.
    base: str = base_model("facebook/bart-base")
    lora_rank: int = between(16, 0)  # Zero fine-tunes every weight.
    concepts: bool = True  # Whether the writer reads the plan.
    tags: int = between(5, 0)  # How many of each photo's tags BART reads.
    photo_marks: bool = True  # Add a learned vector for its photo to every input and output token.
    prune_tokens: bool = True  # BART writes only tokens of the training stories and the concepts.
    width: int = between(512, 2)  # Of the RNN writers, as are the next three.
    heads: int = between(4, 1)
    vocabulary: int = between(28_000, 1)
    embedding: int = between(256, 1)  # The width of Glocal's words.
    persona: str = one_of("none", "mpp", "lepc", "lepd", "sepc", "sepd")  # How a persona enters Glocal.
    alpha: float = between(0.5, 0, 1)  # Glocal's weight on the story's loss, against the classifiers'.
    blinding: tuple[float, ...] = ()  # Shares of the run from which one more photo is hidden.
    dropout: float = between(0.05, 0, 0.99)
    feature_noise: float = between(1.3, 0)
    concept_mask: float = between(0.3, 0, 1)
    concept_replace: float = between(0.2, 0, 1)
    planned: float = between(0.5, 0, 1)  # Share of training stories shown with the selector's plan, not the gold one.
    shorten: float = between(0.2, 0, 1)  # Share of training stories cut to some of their photos.
    voices: bool = True  # BART also learns to write in Image-Chat's traits, from runs of five utterances.
    preset_lessons: int = between(300, 0)  # Such runs an epoch for each of the persona paper's five.
    story_repeats: int = between(3, 1)  # With voices, an epoch shows each utterance once, and each story so often.
    max_tokens: int = between(96, 8)  # Of a story for BART, of a passage for the RNN writers.
    projection_schedule: Schedule = field(default_factory=lambda: Schedule(epochs=0.02))
    schedule: Schedule = field(default_factory=lambda: Schedule(learning_rate=1e-3, validate_every=0.25))


@dataclass
class RankingConfig:
    """What a sampled story gains or loses, beside its agreement with the other samples."""

    expected: float = between(2.0, 0)  # For concepts by their M_I.
    shown: float = between(0.1, 0)  # For words that their photo shows.
    absent: float = between(0.1, 0)  # For things that it does not.
    mistaken: float = between(0.5, 0)  # For "he" where it shows a woman, and the like.
    repeated: float = between(0.2, 0)  # For a concept used again.
    unknown: float = between(0.5, 0)  # For a word that no training text has twice.
    length: float = between(0.025, 0)  # For any word, since a longer story collects more of the gains.
    heard: float = between(1.0, 0)  # For phrases of an earlier window, or of an earlier sample.


@dataclass
class DecodingConfig:
    method: str = one_of("nucleus", "greedy", "beam", "counted")
    temperature: float = between(0.9, 1e-3)
    top_p: float = between(0.65, 1e-6, 1)
    beams: int = between(3, 1)
    length_penalty: float = 1.0
    no_repeat_ngram: int = between(4, 0)  # Zero allows repeats.
    repeat_penalty: float = between(6.0, 0)  # A content word's odds are divided by 1 + this × its uses so far.
    plan_boost: float = 5.0  # Times its rarity, is added to the logit of a planned word in its passage, until used.
    boosted_tags: int = between(3, 0)  # So many of a photo's first tags get that boost too.
    min_words: int = between(7, 0)  # Of the first sentence of a passage of BART's, which left alone is curt.
    candidates: int = between(8, 1, 64)  # Nucleus samples to choose the story among.
    strength: float = between(1.0, 0, 4)  # Of a voice of BART's: 0 is none.
    placeholders: bool = False  # Let `vst generate` write VIST's "[male]" and "location", as the references do.
    dtype: str = one_of("auto", *DTYPES)  # Of matrix products: bfloat16 on an accelerator, float32 on a CPU.


@dataclass
class Recipe:
    seed: int = between(0, 0, 2**32 - 1)
    dtype: str = one_of("bfloat16", *DTYPES)  # Of matrix products in training; the state is always float32.
    saved_dtype: str = resumable(one_of("float32", "float16"))  # Of the weights in the model folder.
    generated_corpus: bool = False  # Make up the data and the base models, as `smoke` does.
    parallel: str = resumable(one_of(*PARALLEL))
    shard_state: bool = resumable(field(default=False))  # Split parameters and optimiser state over the devices.
    remat: bool = resumable(field(default=False))  # Compute BART's and the GAT's layers twice, to save memory.
    log_every: int = resumable(between(20, 1))
    checkpoint_every: int = resumable(between(100, 1))
    keep_every: int = resumable(between(0, 0))  # Also keep a checkpoint at each multiple of this step; 0 keeps none.
    sample_stories: int = resumable(between(4, 0, 64))  # Shown in TensorBoard at each validation.
    data: DataConfig = field(default_factory=DataConfig)
    selector: SelectorConfig = field(default_factory=SelectorConfig)
    classifier: ClassifierConfig = field(default_factory=ClassifierConfig)
    writer: WriterConfig = field(default_factory=WriterConfig)
    ranking: RankingConfig = resumable(field(default_factory=RankingConfig))
    decoding: DecodingConfig = resumable(field(default_factory=DecodingConfig))

    def check(self) -> None:
        """Refuses settings that cannot work, by the name of their flag."""
        check_settings(self, "config")
        data, selector, classifier, writer = self.data, self.selector, self.classifier, self.writer
        rules = {
            "writer.voices needs writer.kind=bart, and data.image_chat or a writer to start from": (
                not writer.voices or (writer.kind == "bart" and (data.image_chat or writer.start_from))
            ),
            "classifier.personas needs data.image_chat and data.bert": (
                classifier.personas == "none" or (data.image_chat and data.bert)
            ),
            "classifier.count must be 5 for the paper's personas, and at most clusters for discovered ones": (
                classifier.count == 5 if classifier.personas == "paper" else classifier.count <= classifier.clusters
            ),
            "writer.persona needs writer.kind=glocal and classifier.personas": (
                writer.persona == "none" or (writer.kind == "glocal" and classifier.personas != "none")
            ),
            "shard_state needs --config.parallel=jit": self.parallel == "jit" or not self.shard_state,
            "data.caption_splits must be a tuple of train, val and test": set(data.caption_splits) <= set(SPLITS),
            "data.candidates must be at least data.tags": data.candidates >= data.tags,
            "selector.width must be even and a multiple of its heads": (
                selector.width % selector.heads == 0 and selector.width % 2 == 0
            ),
            "writer.width must be even and a multiple of its heads": (
                writer.width % writer.heads == 0 and writer.width % 2 == 0
            ),
            "selector.cliques.max_size must be at least min_size": (
                selector.cliques.max_size >= selector.cliques.min_size
            ),
            "writer.concept_mask and concept_replace must not add up to more than 1": (
                writer.concept_mask + writer.concept_replace <= 1
            ),
        }
        for rule, holds in rules.items():
            if not holds:
                raise UserError(f"--config.{rule}")


def feature_differences(was: DataConfig, now: DataConfig) -> str:
    """Those that make a model's parts useless on other data: in what the stories came with, they may differ."""
    alike = dataclasses.replace(now, lexicon_from=was.lexicon_from, image_chat=was.image_chat)
    return differences(was, alike, "config.data")


def plain(recipe: Recipe) -> Recipe:
    """Turns off what the bundled model adds to the papers: voices, predicted plans, choosing among samples."""
    recipe.data.tag_examples, recipe.writer.planned, recipe.writer.voices = 0.0, 0.0, False
    recipe.data.image_chat = recipe.classifier.personas != "none"
    decoding = recipe.decoding
    decoding.min_words = 0
    decoding.candidates, decoding.plan_boost, decoding.repeat_penalty = 1, 0.0, 5.0 * (decoding.method == "counted")
    return recipe
