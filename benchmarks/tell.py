"""Times the warm bundled model from photo files to a story, against SmolVLM-256M writing as many tokens."""

import argparse
import statistics
import tempfile
from collections.abc import Iterator

from benchmarks import albums
from benchmarks.timing import Row, compare, sides
from vst_jax import recipes
from vst_jax.backbones import hub, pretrained
from vst_jax.config import WINDOW
from vst_jax.storytelling.storyteller import Storyteller

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
SIZE = (1600, 1200)  # The width and the height of each photo.
ALBUMS = 32


class Ours:
    """Our side of the benchmark, which is the bundled model `fast`."""

    def __init__(self) -> None:
        self._teller = Storyteller.load("fast")

    def tell(self, photos: list[list[str]], _tokens: int) -> list[str]:
        """Returns a story for each album of files. Only the peer is told how long to make it."""
        albums.touch(file for album in photos for file in album)
        return [story.text for story in self._teller.tell_many(photos)]


def mean_tokens(stories: list[str]) -> int:
    """Returns the mean length of some stories, in the tokens of the bundled model's BART."""
    tokenizer = pretrained.bart(recipes.load("default").writer.base_model()).tokenizer()
    return round(statistics.mean(len(tokenizer.encode(story, add_special_tokens=False)) for story in stories))


def run(options: argparse.Namespace) -> Iterator[Row]:
    """Yields a row for one album, and one for a batch of albums."""
    peer = ("SmolVLM-256M", "peers.smolvlm:Teller", str(hub.locate(SMOLVLM)))
    with tempfile.TemporaryDirectory() as scratch, sides(("ours", "tell:Ours"), peer) as contenders:
        ours = contenders[0]
        files = albums.photo_files(scratch, ALBUMS * WINDOW, SIZE)
        for count in (1, ALBUMS):
            photos = [files[album * WINDOW : (album + 1) * WINDOW] for album in range(count)]
            tokens = mean_tokens(ours("tell", photos, 0))
            case = f"{count} × five photos, {tokens} tokens a story"
            yield from compare(case, contenders, ("tell", photos, tokens), options.repeats, peers_warm=count > 1)
