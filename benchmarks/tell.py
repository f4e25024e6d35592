"""From photo files to a story with the bundled model, warm, against SmolVLM-256M writing as many tokens."""

import argparse
import statistics
import tempfile
from collections.abc import Iterator

from benchmarks import albums
from benchmarks.timing import Row, compare, sides
from vst_jax.backbones import hub, pretrained
from vst_jax.config import WINDOW, WriterConfig
from vst_jax.storytelling.storyteller import Storyteller

SMOLVLM, SIZE = "HuggingFaceTB/SmolVLM-256M-Instruct", (1600, 1200)


class Ours:
    def __init__(self) -> None:
        self._teller = Storyteller.load()

    def tell(self, photos: list[list[str]], _tokens: int) -> list[str]:
        return [story.text for story in self._teller.tell_many(photos)]


def mean_tokens(stories: list[str]) -> int:
    tokenizer = pretrained.bart(WriterConfig().base).tokenizer()
    return round(statistics.mean(len(tokenizer.encode(story, add_special_tokens=False)) for story in stories))


def run(options: argparse.Namespace) -> Iterator[Row]:
    peer = ("SmolVLM-256M", "peers.smolvlm:Teller", str(hub.locate(SMOLVLM)))
    with tempfile.TemporaryDirectory() as scratch, sides(("ours", "tell:Ours"), peer) as both:
        files = albums.photo_files(scratch, 32 * WINDOW, SIZE)
        for count in (1, 32):
            photos = [files[album * WINDOW : (album + 1) * WINDOW] for album in range(count)]
            tokens = mean_tokens(both[0]("tell", photos, 0))
            case = f"{count} × five photos, {tokens} tokens a story"
            yield from compare(case, both, ("tell", photos, tokens), options.repeats, peers_warm=count > 1)
