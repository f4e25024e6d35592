"""usage: vst reproduce --workdir DIR --vist DIR --conceptnet FILE [--size slice|paper] [flags]
       vst reproduce --paper persona --workdir DIR --vist DIR --image_chat DIR [--size slice|paper] [flags]

Prepares the data, trains and scores every system of a paper, and prints its tables. The same command again resumes."""

from vst_jax import recipes
from vst_jax.cli.flags import Flags
from vst_jax.errors import UserError


def main(argv: list[str]) -> None:
    flags = Flags(argv, __doc__)
    flags.require("workdir", "Where the data and a run for each system go.")
    flags.choice("paper", ("concepts", "persona"), "Chen et al. (2021), or Prabhumoye et al. (2019).")
    flags.choice("size", ("slice", "paper"), "Recipes for two CPU cores, or the paper's own.")
    flags.choice("split", ("test", "val"), "The split to score.")
    flags.add_sources()
    flags.add_overwrite()
    flags.add_cluster()
    flags.parse()
    sources = flags.sources()
    if flags["stories"]:
        raise UserError("--stories: the papers are reproduced on --vist")

    with flags.cluster(trains=True):
        from vst_jax.configs._persona import CLASSIFIERS
        from vst_jax.data.corpus import Sources
        from vst_jax.papers import reproduction
        from vst_jax.papers.chen2021 import tables
        from vst_jax.papers.prabhumoye2019 import study
        from vst_jax.papers.prabhumoye2019 import tables as persona_tables
        from vst_jax.parallel import hosts

        paper = study if flags["paper"] == "persona" else reproduction
        where = flags["workdir"], flags["split"], flags["overwrite"]
        systems = {name: recipes.load(f"{name}:{flags['size']}") for name in paper.SYSTEMS}
        if paper is study:
            text = persona_tables.markdown(study.study(systems, CLASSIFIERS, Sources(**sources), *where))
        else:
            text = tables.markdown(reproduction.reproduce(systems, Sources(**sources), *where))
        if hosts.leads():
            print(text)
