"""usage: vst reproduce --workdir DIR --vist DIR --conceptnet FILE [--size slice|paper] [flags]
       vst reproduce --paper persona --workdir DIR --vist DIR --image_chat DIR [--size slice|paper] [flags]

Prepares the data, trains and scores every system of a paper, and prints its tables. The same command again resumes.
With any --config flag, such as --config.selector.kind=package.module:Class, the tables gain a row for that system."""

from absl import flags

from vst_jax import recipes
from vst_jax.cli.parsing import parse, peek
from vst_jax.cli.setting_flags import RecipeFlags
from vst_jax.cli.shared_flags import ClusterFlags, SourceFlags, define_overwrite, required
from vst_jax.config import Recipe
from vst_jax.errors import UserError
from vst_jax.papers.chen2021 import systems as concept_systems
from vst_jax.papers.prabhumoye2019 import systems as persona_systems
from vst_jax.papers.sizes import SIZES


def main(argv: list[str]) -> None:
    """Runs `vst reproduce`."""
    paper_name, size_name = peek(argv, ["paper", "size"])
    paper_systems = persona_systems if paper_name == "persona" else concept_systems
    values = flags.FlagValues()
    workdir = flags.DEFINE_string("workdir", None, "Where the data and a run for each system go. Required.", values)
    flags.DEFINE_enum(
        "paper", "concepts", ["concepts", "persona"], "Chen et al. (2021), or Prabhumoye et al. (2019).", values
    )
    size = flags.DEFINE_enum("size", "slice", SIZES, "Recipes for two CPU cores, or the paper's own.", values)
    split = flags.DEFINE_enum("split", "test", ["test", "val"], "The split to score.", values)
    own_system = RecipeFlags(
        values, argv, f"{paper_systems.BASE_SYSTEM}:{'paper' if size_name == 'paper' else 'slice'}"
    )
    source_flags = SourceFlags(values)
    overwrite = define_overwrite(values)
    cluster = ClusterFlags(values)
    parse(values, argv, __doc__)
    folder = required(workdir)
    sources = source_flags.sources()
    if sources.stories:
        raise UserError("--stories: the papers are reproduced on --vist")
    systems = {name: recipes.load(f"{name}:{size.value}") for name in paper_systems.SYSTEMS}
    if own_system.are_given:
        recipe = own_system.recipe()
        systems[_name_of(recipe)] = recipe

    with cluster.joined(trains=True):
        from vst_jax.papers.chen2021 import tables as concept_tables
        from vst_jax.papers.prabhumoye2019 import tables as persona_tables
        from vst_jax.papers.prabhumoye2019.study import study
        from vst_jax.papers.reproduction import reproduce
        from vst_jax.parallel import hosts

        if paper_systems is persona_systems:
            results = study(systems, persona_systems.classifiers(), sources, folder, split.value, overwrite.value)
            text = persona_tables.markdown(results)
        else:
            text = concept_tables.markdown(reproduce(systems, sources, folder, split.value, overwrite.value))
        if hosts.leads():
            print(text)


def _name_of(recipe: Recipe) -> str:
    """Returns the name of the folder and of the tables' row for a user's own system, such as `own_TopTags_rnn`."""
    names = [config.kind.rpartition(":")[2] for config in (recipe.selector, recipe.writer)]
    return "_".join(["own", *names])
