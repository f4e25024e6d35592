"""usage: vst train --config C --data DIR --workdir DIR [--config.a.b=value ...]

Trains every stage of a recipe, and prints the model's folder. The same command again resumes."""

from absl import flags

from vst_jax.cli.parsing import parse
from vst_jax.cli.setting_flags import RecipeFlags
from vst_jax.cli.shared_flags import ClusterFlags, define_overwrite, required
from vst_jax.errors import printable


def main(argv: list[str]) -> None:
    """Runs `vst train`."""
    values = flags.FlagValues()
    config = RecipeFlags(values, argv)
    data = flags.DEFINE_string(
        "data", None, "The folder that `vst prepare` wrote. The smoke recipe needs none.", values
    )
    workdir = flags.DEFINE_string(
        "workdir", None, "Where checkpoints, metrics.jsonl and model/ go: a folder or a gs:// path. Required.", values
    )
    profile = flags.DEFINE_bool(
        "profile", False, "Trace five steps of each stage, for TensorBoard's profiler or Perfetto.", values
    )
    overwrite = define_overwrite(values)
    cluster = ClusterFlags(values)
    parse(values, argv, __doc__)
    folder = required(workdir)
    recipe = config.recipe()

    with cluster.joined(trains=True):
        from vst_jax.parallel import hosts
        from vst_jax.training.train import train

        model = train(recipe, data.value, folder, profile.value, overwrite.value)
        if hosts.leads():
            print(printable(model))
