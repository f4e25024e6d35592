"""The settings that every selector, writer and stage of training has, and those of the parts that several share."""

import dataclasses
import math
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from vst_jax.config.settings import RESUMABLE, DropoutRate, EarlierModelPath, Probability, Settings, Share

if TYPE_CHECKING:
    from vst_jax.config.recipe import Recipe

CliqueSize = Annotated[int, Field(ge=2)]

_MIN_AUTO_EPOCHS = 2
_MIN_AUTO_STEPS = 24


@dataclasses.dataclass
class Schedule(Settings):
    """One stage of training with AdamW. A stage with zero epochs is skipped."""

    epochs: NonNegativeFloat | Literal["auto"] = 1.0  # With "auto", `epoch_count` chooses it from the data's size.
    batch_size: PositiveInt = 16  # The number of examples in a step, over all devices.
    learning_rate: NonNegativeFloat = 4e-4
    warmup: Share = 0.05  # The rate rises over this share of the steps.
    final_rate: Share = 0.05  # Then it falls along a cosine, to this share of itself.
    weight_decay: NonNegativeFloat = 0.01
    clip_norm: PositiveFloat = 1.0
    microbatches: Annotated[PositiveInt, RESUMABLE] = 1  # A device takes its share of a batch in this many parts.
    validate_every: PositiveFloat = 1.0  # The number of epochs between validations.
    keep: Literal["last", "best"] = "last"  # The checkpoint that the stage hands on. The best has the least val loss.

    def epoch_count(self, steps_per_epoch: int) -> float:
        """Returns the number of epochs. Little data takes more passes, since learning anything takes some steps."""
        if self.epochs != "auto":
            return self.epochs
        return max(_MIN_AUTO_EPOCHS, math.ceil(_MIN_AUTO_STEPS / steps_per_epoch))

    @classmethod
    def constant(cls, epochs: float, batch_size: int, learning_rate: float) -> Self:
        """Returns the papers' kind of schedule: plain Adam at one rate."""
        return cls(epochs, batch_size, learning_rate, warmup=0.0, final_rate=1.0, weight_decay=0.0)


@dataclasses.dataclass(kw_only=True)
class ComponentConfig(Settings):
    """The base of a selector's or a writer's settings."""

    kind: str  # The name of a built-in component, or `package.module:Class`.

    def rules(self, recipe: "Recipe") -> dict[str, bool]:
        """Returns the rules that tie several settings together, each with whether it holds.

        A rule's text begins with the name of a setting of this class, and is shown to the user who breaks it.
        """
        return {}


@dataclasses.dataclass(kw_only=True)
class SelectorConfig(ComponentConfig):
    """The base of every selector's settings."""


@dataclasses.dataclass(kw_only=True)
class TrainedConfig(ComponentConfig):
    """The settings of any selector or writer that has parameters to train."""

    start_from: EarlierModelPath = ""  # A model's safetensors file to continue from or, with zero epochs, to reuse.
    # Training adds noise of this length to each unit-length feature, so that captions can pass for photos.
    feature_noise: NonNegativeFloat = 0.0
    schedule: Schedule = dataclasses.field(default_factory=lambda: Schedule.constant(100.0, 64, 4e-4))


@dataclasses.dataclass(kw_only=True)
class WriterConfig(TrainedConfig):
    """The base of every writer's settings. These say which plans it learns from."""

    concept_mask: Share = 0.3  # The share of gold concepts that are left out in training.
    concept_replace: Share = 0.2  # The share that are replaced by a similar word.
    planned: Share = 0.0  # The share of training stories that come with the selector's plan, and not the gold one.
    gold_kept: Share = 0.5  # The share of gold concepts that join such a plan, so that the writer keeps trusting plans.
    shorten: Share = 0.0  # The share of training stories that are cut to some of their photos.

    def rules(self, recipe: "Recipe") -> dict[str, bool]:
        """Returns the rules of every writer. A subclass adds its own to them."""
        noise = self.concept_mask + self.concept_replace
        return {"concept_mask and concept_replace must not add up to more than 1": noise <= 1}

    def base_model(self) -> str:
        """Returns the name of the pretrained model that the writer starts from, or "" if there is none."""
        return ""

    def takes_notes(self) -> bool:
        """Says whether the writer works a user's note into its story."""
        return False

    def writes_titles(self) -> bool:
        """Says whether it writes a title after the last passage."""
        return False

    def reads_captions(self) -> bool:
        """Says whether the writer has learned to read a caption of each photo."""
        return False

    def needs_base_weights(self) -> bool:
        """Says whether a trained writer still reads its base model's weights, as one with a LoRA does."""
        return False


@dataclasses.dataclass(kw_only=True)
class CliqueConfig(Settings):
    """The search for a maximal clique, which lowers τ until it finds enough. Sizes are for five photos."""

    tau: Probability = 0.3  # The first threshold.
    tau_step: Annotated[float, Field(ge=0.01, le=0.99)] = 0.9  # Each round multiplies τ by this.
    tau_floor: Probability = 1e-4  # The search gives up below this.
    min_size: CliqueSize = 7
    max_size: CliqueSize = 15
    min_cliques: PositiveInt = 5  # The search ends when this many maximal cliques have a size in that range.
    budget: PositiveInt = 50_000  # The most Bron–Kerbosch calls for a story, over all rounds.
    max_size_at_given_tau: CliqueSize = 40  # The largest clique that is looked for when a user sets τ.

    # The rest goes beyond the paper, and is off by default.
    distinct: bool = False  # A word competes only under the photo that suits it best.
    cover: NonNegativeInt = 0  # If the clique has none of a photo's first `cover` tags, the likeliest of them is added.


@dataclasses.dataclass(kw_only=True)
class ClassifierConfig(Settings):
    """The personas of Prabhumoye et al. (2019), and their classifiers."""

    # `paper` is its five personas, and `discovered` the most separable clusters of traits.
    personas: Literal["none", "paper", "discovered"] = "none"
    start_from: EarlierModelPath = ""  # A model folder's classifier.safetensors, to reuse with its personas.
    clusters: Annotated[int, Field(ge=2)] = 40  # The number of clusters that personas are discovered among.
    count: Annotated[int, Field(ge=2)] = 5  # The number of personas.
    # The CNN reads word embeddings of its own, BERT's embeddings, or the states of BERT's encoder.
    reads: Literal["plain", "embeddings", "encoder"] = "plain"
    layers: PositiveInt = 9  # The number of BERT's layers that make up that encoder.
    negatives: Literal["sampled", "weighted"] = "sampled"  # How the other personas' utterances are balanced.
    width: PositiveInt = 128
    filter_sizes: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (3, 4, 5)
    filters: PositiveInt = 100  # The number of filters of each size.
    dropout: DropoutRate = 0.5
    schedule: Schedule = dataclasses.field(default_factory=lambda: Schedule(6.0, 32, 1e-3, keep="best"))
