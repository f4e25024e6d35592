"""usage: vst generate --model DIR --data DIR --split test --out FILE [flags]

Tells a story for each story of a prepared split."""

from absl import flags

from vst_jax.cli.parsing import parse
from vst_jax.cli.setting_flags import define_decoding
from vst_jax.cli.shared_flags import ClusterFlags, ModelFlags, define_overwrite, required
from vst_jax.config import SPLITS
from vst_jax.errors import UserError
from vst_jax.storage.files import absolute


def main(argv: list[str]) -> None:
    """Runs `vst generate`."""
    values = flags.FlagValues()
    model = ModelFlags(values)
    data = flags.DEFINE_string("data", None, "The folder that `vst prepare` wrote. Required.", values)
    split = flags.DEFINE_enum("split", "test", SPLITS, "The split to tell.", values)
    out = flags.DEFINE_string("out", None, "The file to write. Required.", values)
    layout = flags.DEFINE_enum(
        "layout",
        "jsonl",
        ["jsonl", "album", "challenge"],
        "Our JSON Lines, {album_id: [story]}, or the 2018 Challenge's.",
        values,
    )
    seed = flags.DEFINE_integer("seed", 0, "The same seed gives the same stories.", flag_values=values)
    persona = flags.DEFINE_string("persona", None, "The one voice to tell every story in.", values)
    html = flags.DEFINE_string("html", None, "Also write a gallery of the first 200 albums, with references.", values)
    photos = flags.DEFINE_string("photos", None, "Where the gallery's photos are, at any depth.", values)
    parallel = flags.DEFINE_enum("config.parallel", "jit", ["jit", "pmap"], "How to use this host's devices.", values)
    decoding = define_decoding(values)
    overwrite = define_overwrite(values)
    cluster = ClusterFlags(values)
    parse(values, argv, __doc__)
    data_folder = required(data)
    out_file = required(out)
    if html.value and absolute(html.value) == absolute(out_file):
        raise UserError("--html and --out must name different files")

    with cluster.joined():
        from vst_jax.data.dataset import Prepared
        from vst_jax.formats.model_folder import STARTER
        from vst_jax.generation import generate_file
        from vst_jax.parallel import hosts
        from vst_jax.parallel.devices import local_devices
        from vst_jax.pipeline import Pipeline

        def load() -> Pipeline:
            return Pipeline.load(
                model.folder.value or STARTER,
                local_devices(parallel.value),
                selector=model.selector.value,
                writer=model.writer.value,
                **decoding.overrides(),
            )

        prepared = hosts.together(lambda: Prepared.open(data_folder))
        generate_file(
            hosts.together(load),
            prepared,
            split.value,
            out_file,
            layout=layout.value,
            seed=seed.value,
            persona=persona.value,
            html=html.value,
            photos=photos.value,
            overwrite=overwrite.value,
        )
