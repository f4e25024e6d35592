"""Config classes, their kinds and their flags."""

import dataclasses

import pytest
from absl import flags

from vst_jax import UserError, recipes
from vst_jax.cli.parsing import parse as parse_flags
from vst_jax.cli.setting_flags import RecipeFlags
from vst_jax.config import DataConfig, DecodingConfig, Recipe, kinds
from vst_jax.config.settings import differences, parse
from vst_jax.selectors.mcsm import McsmConfig
from vst_jax.selectors.ssm import SsmConfig
from vst_jax.writers.bart.config import BartWriterConfig


def from_flags(*argv):
    values = flags.FlagValues()
    config = RecipeFlags(values, list(argv))
    parse_flags(values, list(argv), "")
    return config.recipe()


def test_the_defaults_are_the_concept_papers_best_system():
    recipe = Recipe(selector=McsmConfig(), writer=BartWriterConfig())
    assert recipe == recipes.load("mcsm_bart")
    # These figures are in the paper's text.
    cliques = recipe.selector.cliques
    assert (cliques.tau, cliques.min_size, cliques.max_size, cliques.min_cliques) == (0.3, 7, 15, 5)
    assert (recipe.writer.base, recipe.writer.concept_mask, recipe.writer.concept_replace) == (
        "facebook/bart-large",
        0.3,
        0.2,
    )
    assert (recipe.data.backbone, recipe.data.candidates, recipe.data.conceptnet) == ("microsoft/resnet-152", 100, True)
    assert (recipe.decoding.temperature, recipe.decoding.top_p) == (0.9, 0.9)


@pytest.mark.parametrize("name", [name for name in recipes.names() if name != "finetune"])
def test_a_recipe_survives_a_trip_through_its_stored_form(name):
    recipe = recipes.load(name)
    assert parse(Recipe, dataclasses.asdict(recipe), name) == recipe == recipe.validated()


@pytest.mark.parametrize(("role", "kind"), [(role, kind) for role in kinds.ROLES for kind in kinds.BUILT_IN[role]])
def test_each_built_in_kind_has_its_own_config_class(role, kind):
    assert kinds.find(role, kind).config_class().kind == kind


def test_another_kind_keeps_the_shared_settings_and_has_only_its_own():
    recipe = from_flags("--config.selector.max_steps=9", "--config.selector.kind=ssm", "--config", "mcsm_bart:slice")
    before = recipes.load("mcsm_bart:slice").selector
    assert recipe.selector == SsmConfig(max_steps=9, schedule=before.schedule, feature_noise=before.feature_noise)
    with pytest.raises(flags.UnrecognizedFlagError, match="lambda_c"):
        from_flags("--config=mcsm_bart", "--config.selector.kind=ssm", "--config.selector.lambda_c=2")


def test_a_kind_that_is_set_in_python_takes_its_class_too():
    recipe = recipes.load("mcsm_bart")
    recipe.selector.kind = "ssm"
    assert recipe.validated().selector == SsmConfig()


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["--config.data.caption_splits=()"], ()),
        (["--config.data.caption_splits=('train', 'test')"], ("train", "test")),
        (["--config.data.caption_splits", "val"], ("val",)),
        (["--config.data.caption_splits=train", "--config.data.caption_splits=val"], ("train", "val")),
    ],
)
def test_a_tuple_may_be_typed_in_several_ways(argv, expected):
    assert from_flags(*argv).data.caption_splits == expected


def test_flags_take_their_settings_types():
    recipe = from_flags("--config.remat", "--noconfig.writer.voices", "--config.writer.schedule.learning_rate=3e-4")
    changes = differences(recipes.load("default"), recipe, resumables=True)
    assert changes == (
        "config.writer.schedule.learning_rate was 0.001 and is now 0.0003, "
        "config.writer.voices was True and is now False, config.remat was False and is now True"
    )


@pytest.mark.parametrize(
    "flag", ["seed=-1", "writer.dropout=nan", "selector.width=30", "selector.cliques.max_size=3", "dtype=half"]
)
def test_a_setting_that_cannot_work_is_refused_by_its_flag(flag):
    with pytest.raises(UserError, match=f"^--config.{flag.partition('=')[0]} "):
        from_flags(f"--config.{flag}")


@pytest.mark.parametrize("config", [DataConfig(), DecodingConfig(), McsmConfig()])
def test_a_misspelt_setting_in_a_recipes_file_is_refused(config):
    with pytest.raises(UserError, match="hints"):
        config.hints = False
