"""Streams ConceptNet's assertions, keeping the edges between words of the vocabulary."""

import gzip
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from jaxtyping import Int
from tqdm import tqdm

from vst_jax.errors import UserError
from vst_jax.storage.files import PathLike
from vst_jax.text.lemmas import concept

_ENGLISH = b"/c/en/"


def read_edges(path: PathLike, ids: Mapping[str, int]) -> Int[np.ndarray, "edges 2"]:
    """Pairs of word ids, each pair once. As in the paper, the kind of relation is not kept."""

    def word_id(uri: bytes) -> int | None:
        term = uri.split(b"/", 4)[3].decode(errors="replace")  # Drops a sense suffix, as in /c/en/test/n/wikt/en_1.
        return ids.get(term) if term in ids else ids.get(concept(term) or "") if term.isalpha() else None

    edges = set()
    try:
        with Path(path).open("rb") as file:
            # By content, since browsers unpack a download and keep its name.
            lines = gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # noqa: SIM115
            for number, line in enumerate(tqdm(lines, "reading ConceptNet", unit=" rows", unit_scale=True), 1):
                columns = line.split(b"\t", 4)
                if len(columns) < 5:
                    if line.strip(b"\xef\xbb\xbf \t\r\n"):
                        raise UserError(f"{path}: line {number} lacks ConceptNet's five tab-separated columns")
                elif columns[2].startswith(_ENGLISH) and columns[3].startswith(_ENGLISH):
                    start, end = word_id(columns[2]), word_id(columns[3])
                    if start is not None and end is not None and start != end:
                        edges.add((min(start, end), max(start, end)))
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    if not edges:
        raise UserError(f"{path}: no English edge joins two words of the vocabulary")
    return np.array(sorted(edges))
