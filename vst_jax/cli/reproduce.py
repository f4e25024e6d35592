"""usage: vst reproduce --workdir DIR --vist DIR --conceptnet FILE [--size slice|paper] [flags]

Prepares the data, trains and scores every system of the concept-selection paper, and prints its Tables 1 to 3.
The same command again resumes."""

from vst_jax import recipes
from vst_jax.cli.flags import Flags


def main(argv: list[str]) -> None:
    flags = Flags(argv, __doc__)
    flags.require("workdir", "Where the data and a run for each system go.")
    flags.choice("size", ("slice", "paper"), "Recipes for two CPU cores, or the paper's own.")
    flags.choice("split", ("test", "val"), "The split to score.")
    flags.add_sources()
    flags.add_cluster()
    flags.parse()
    sources = flags.sources()

    with flags.cluster(trains=True):
        from vst_jax import hosts
        from vst_jax.data.corpus import Sources
        from vst_jax.evaluation import tables
        from vst_jax.reproduction import SYSTEMS, reproduce

        systems = {name: recipes.load(f"{name}:{flags['size']}") for name in SYSTEMS}
        scores = reproduce(systems, Sources(**sources), flags["workdir"], flags["split"])
        if hosts.leads():
            print(tables.markdown(scores))
