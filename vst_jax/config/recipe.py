"""The recipe: every setting of a model, from its data to its decoding."""

import dataclasses
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PlainValidator, PositiveInt

from vst_jax.config import kinds
from vst_jax.config.components import ClassifierConfig, ComponentConfig, SelectorConfig, WriterConfig
from vst_jax.config.data import DataConfig, Dtype
from vst_jax.config.decoding import DecodingConfig, RankingConfig
from vst_jax.config.seeing import CaptionerConfig, OccasionConfig
from vst_jax.config.settings import RESUMABLE, RandomSeed, Settings, adapter, with_overrides
from vst_jax.errors import UserError


def _by_kind(role: kinds.Role) -> PlainValidator:
    """Returns a validator that reads a component's settings as the class that their `kind` stands for."""

    def validate(values: object) -> ComponentConfig:
        if not isinstance(values, dict) or not isinstance(values.get("kind"), str):
            raise ValueError("these settings name no kind")
        config_class: type = kinds.find(role, values["kind"]).config_class
        return adapter(config_class).validate_python(values)

    return PlainValidator(validate)


@dataclasses.dataclass(kw_only=True)
class Recipe(Settings):
    """All that `vst prepare` and `vst train` need to make a model. A model folder stores its own."""

    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    selector: Annotated[SelectorConfig, _by_kind("selector")]
    classifier: ClassifierConfig = dataclasses.field(default_factory=ClassifierConfig)
    writer: Annotated[WriterConfig, _by_kind("writer")]
    captioner: Annotated[CaptionerConfig, RESUMABLE] = dataclasses.field(default_factory=CaptionerConfig)
    occasion: Annotated[OccasionConfig, RESUMABLE] = dataclasses.field(default_factory=OccasionConfig)
    decoding: Annotated[DecodingConfig, RESUMABLE] = dataclasses.field(default_factory=DecodingConfig)
    ranking: Annotated[RankingConfig, RESUMABLE] = dataclasses.field(default_factory=RankingConfig)

    seed: RandomSeed = 0
    dtype: Dtype = "bfloat16"  # The type of matrix products in training. The state is always float32.
    saved_dtype: Annotated[Literal["float32", "float16"], RESUMABLE] = "float32"  # The type of the stored weights.
    # If most training stories have a refrain, store the model without the decoding's rules against repeats.
    learn_refrains: Annotated[bool, RESUMABLE] = False
    generated_corpus: bool = False  # Make up the data and the base models, as the `smoke` recipe does.

    parallel: Annotated[Literal["jit", "pmap"], RESUMABLE] = "jit"
    shard_state: Annotated[bool, RESUMABLE] = False  # Split the parameters and the optimiser's state over the devices.
    remat: Annotated[bool, RESUMABLE] = False  # Compute a base model's and the GAT's layers twice, for memory.

    log_every: Annotated[PositiveInt, RESUMABLE] = 20  # This and the next two count steps.
    checkpoint_every: Annotated[PositiveInt, RESUMABLE] = 1000
    keep_every: Annotated[NonNegativeInt, RESUMABLE] = 0  # Also keep a checkpoint at each multiple, unless it is zero.
    sample_stories: Annotated[int, Field(ge=0, le=64), RESUMABLE] = 4  # TensorBoard shows this many at each validation.

    def with_kinds(self, selector: str | None = None, writer: str | None = None) -> Self:
        """Returns a copy with another kind of selector or writer, and imports the code that those kinds name."""
        selector = self.selector.kind if selector is None else selector
        writer = self.writer.kind if writer is None else writer
        kinds.import_named(selector, writer)
        return dataclasses.replace(
            self,
            selector=kinds.with_kind(self.selector, "selector", selector),
            writer=kinds.with_kind(self.writer, "writer", writer),
        )

    def validated(self) -> Self:
        """Returns a copy whose settings have their declared types, or refuses one that cannot work by its flag."""
        recipe = with_overrides(self.with_kinds(), {}, "--config")
        rules = recipe._own_rules()
        rules |= {f"selector.{rule}": holds for rule, holds in recipe.selector.rules(recipe).items()}
        rules |= {f"writer.{rule}": holds for rule, holds in recipe.writer.rules(recipe).items()}
        for rule, holds in rules.items():
            if not holds:
                raise UserError(f"--config.{rule}")
        return recipe

    def _own_rules(self) -> dict[str, bool]:
        data = self.data
        classifier = self.classifier
        return {
            "classifier.personas needs data.image_chat and data.bert": (
                classifier.personas == "none" or (data.image_chat and bool(data.bert))
            ),
            "classifier.count must be 5 for the paper's personas, and at most clusters for discovered ones": (
                classifier.count == 5 if classifier.personas == "paper" else classifier.count <= classifier.clusters
            ),
            "captioner.base needs a writer that reads captions": not self.captioner.base
            or self.writer.reads_captions(),
            "shard_state needs --config.parallel=jit": self.parallel == "jit" or not self.shard_state,
            "data.candidates must be at least data.tags": data.candidates >= data.tags,
        }
