"""usage: vst train --config C --data DIR --workdir DIR [--config.a.b=value ...]

Trains every stage of a recipe, and prints the model's folder. The same command again resumes."""

from vst_jax.cli.flags import Flags
from vst_jax.errors import printable


def main(argv: list[str]) -> None:
    flags = Flags(argv, __doc__)
    flags.add_recipe()
    flags.add("data", None, "The folder that `vst prepare` wrote. The smoke recipe needs none.")
    flags.require("workdir", "Where checkpoints, metrics.jsonl and model/ go: a folder or a gs:// path.")
    flags.add("profile", False, "Trace five steps of each stage, for TensorBoard's profiler or Perfetto.")
    flags.add_overwrite()
    flags.add_cluster()
    flags.parse()
    recipe = flags.recipe()

    with flags.cluster(trains=True):
        from vst_jax.parallel import hosts
        from vst_jax.training.train import train

        model = train(recipe, flags["data"], flags["workdir"], flags["profile"], flags["overwrite"])
        if hosts.leads():
            print(printable(model))
