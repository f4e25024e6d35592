"""usage: vst download --out DIR [vist-text] [conceptnet] [image-chat]

Fetches the named datasets, or all three, and prints their folders. What is there already is kept."""

from absl import flags

from vst_jax.cli.parsing import parse
from vst_jax.cli.shared_flags import required
from vst_jax.errors import printable


def main(argv: list[str]) -> None:
    """Runs `vst download`."""
    values = flags.FlagValues()
    out = flags.DEFINE_string("out", None, "The folder to put vist/, conceptnet/ and image_chat/ in. Required.", values)
    mirror = flags.DEFINE_string(
        "mirror", None, "The address of a folder with the same archives, in place of their makers' sites.", values
    )
    names = parse(values, argv, __doc__, takes_arguments=True)

    from vst_jax.data.download import DATASETS, download

    for folder in download(names or list(DATASETS), required(out), mirror.value):
        print(printable(folder))
