"""usage: vst generate --model DIR --data DIR --split test --out FILE [flags]

Tells a story for each story of a prepared split."""

from vst_jax.cli.flags import Flags
from vst_jax.config import LAYOUTS, PARALLEL, SPLITS
from vst_jax.errors import UserError


def main(argv: list[str]) -> None:
    flags = Flags(argv, __doc__)
    flags.add("model", None, "A model folder, in place of the bundled model.")
    flags.require("data", "The folder that `vst prepare` wrote.")
    flags.choice("split", SPLITS[::-1], "The split to tell.")
    flags.require("out", "The file to write.")
    flags.choice("layout", LAYOUTS, "Our JSON Lines, {album_id: [story]}, or the 2018 Challenge's.")
    flags.add("seed", 0, "The same seed gives the same stories.")
    flags.add("persona", None, "The one voice to tell every story in.")
    flags.add("html", None, "Also write a gallery of the first 200 albums, with their references.")
    flags.add("photos", None, "Where the gallery's photos are, at any depth.")
    flags.choice("config.parallel", PARALLEL, "How to use this host's devices.")
    flags.add_decoding()
    flags.add_overwrite()
    flags.add_cluster()
    flags.parse()

    with flags.cluster():
        from vst_jax.data.dataset import Prepared
        from vst_jax.formats.model_folder import STARTER
        from vst_jax.generation import generate_file
        from vst_jax.parallel import hosts
        from vst_jax.parallel.devices import local_devices
        from vst_jax.pipeline import Pipeline
        from vst_jax.storage.files import absolute

        if flags["html"] and absolute(flags["html"]) == absolute(flags["out"]):
            raise UserError("--html and --out must name different files")
        prepared = hosts.together(lambda: Prepared.open(flags["data"]))
        model = flags["model"] or STARTER
        devices = local_devices(flags["config.parallel"])
        pipeline = hosts.together(lambda: Pipeline.load(model, devices, **flags.decoding()))
        options = {name: flags[name] for name in ("layout", "seed", "persona", "html", "photos", "overwrite")}
        generate_file(pipeline, prepared, flags["split"], flags["out"], **options)
