"""usage: vst generate --model DIR --data DIR --split test --out FILE [flags]

Tells a story for each story of a prepared split."""

from pathlib import Path

from vst_jax.cli.flags import Flags
from vst_jax.config import LAYOUTS, SPLITS
from vst_jax.errors import UserError


def main(argv: list[str]) -> None:
    flags = Flags(argv, __doc__)
    flags.add("model", None, "A model folder, in place of the bundled model.")
    flags.require("data", "The folder that `vst prepare` wrote.")
    flags.choice("split", SPLITS[::-1], "The split to tell.")
    flags.require("out", "The file to write.")
    flags.choice("layout", LAYOUTS, "Our JSON Lines, {album_id: [story]}, or the 2018 Challenge's.")
    flags.add("seed", 0, "The same seed gives the same stories.")
    flags.add_decoding()
    flags.parse()

    from vst_jax.data.dataset import Prepared
    from vst_jax.generation import generate_file
    from vst_jax.model_folder import STARTER
    from vst_jax.pipeline import Pipeline

    model, prepared, out = Path(flags["model"] or STARTER), Prepared.open(flags["data"]), Path(flags["out"]).resolve()
    if out.is_dir() or (out.exists() and any(out.is_relative_to(own.resolve()) for own in (model, prepared.folder))):
        raise UserError(f"--out {flags['out']}: is a folder, or a file of the model or the data")
    pipeline = Pipeline.load(model, **flags.decoding())
    generate_file(pipeline, prepared, flags["split"], out, flags["layout"], flags["seed"])
