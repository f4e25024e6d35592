"""usage: vst download --out DIR [vist-text] [conceptnet] [image-chat]

Fetches the named datasets, or all three, and prints their folders. What is there already is kept."""

from vst_jax.cli.flags import Flags
from vst_jax.errors import printable


def main(argv: list[str]) -> None:
    flags = Flags(argv, __doc__)
    flags.require("out", "The folder to put vist/, conceptnet/ and image_chat/ in.")
    flags.add("mirror", None, "The address of a folder with the same archives, in place of their makers' sites.")
    names = flags.parse(takes_arguments=True)

    from vst_jax.data.download import DATASETS, download

    for folder in download(names or list(DATASETS), flags["out"], flags["mirror"]):
        print(printable(folder))
