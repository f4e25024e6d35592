"""Streams ConceptNet's assertions, keeping the edges between words of the vocabulary."""

import gzip
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from jaxtyping import Int
from tqdm import tqdm

from vst_jax.errors import UserError
from vst_jax.storage.files import PathLike
from vst_jax.text.lemmas import concept

_ENGLISH = b"/c/en/"
_GZIP_MAGIC = b"\x1f\x8b"
_BLANK = b"\xef\xbb\xbf \t\r\n"  # A blank line holds only white space, and perhaps a byte order mark.
_COLUMNS = 5  # They hold an assertion's URI, relation, start, end and details.


def read_edges(path: PathLike, ids: Mapping[str, int]) -> Int[np.ndarray, "edges 2"]:
    """Reads ConceptNet's English edges as pairs of word ids, each pair once.

    As in the paper, the kind of relation is not kept.

    Args:
        path: The file of assertions, gzipped or not.
        ids: The id of each word in the vocabulary.
    """
    edges = set()
    try:
        for start_uri, end_uri in _english_assertions(path):
            start = _word_id(start_uri, ids)
            end = _word_id(end_uri, ids)
            if start is not None and end is not None and start != end:
                edges.add((min(start, end), max(start, end)))
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"{path}: {reason}") from error
    if not edges:
        raise UserError(f"{path}: no English edge joins two words of the vocabulary")
    return np.array(sorted(edges))


def _english_assertions(path: PathLike) -> Iterator[tuple[bytes, bytes]]:
    """Yields the URIs of the start and the end of each assertion that joins two English terms."""
    with Path(path).open("rb") as file:
        # The content decides, since browsers unpack a download and keep its name.
        is_packed = file.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC)
        lines = gzip.open(file) if is_packed else file  # noqa: SIM115
        for number, line in enumerate(tqdm(lines, desc="reading ConceptNet", unit=" rows", unit_scale=True), 1):
            columns = line.split(b"\t", _COLUMNS - 1)
            if len(columns) == _COLUMNS:
                _, _, start_uri, end_uri, _ = columns
                if start_uri.startswith(_ENGLISH) and end_uri.startswith(_ENGLISH):
                    yield start_uri, end_uri
            elif line.strip(_BLANK):
                raise UserError(f"{path}: line {number} lacks ConceptNet's five tab-separated columns")


def _word_id(uri: bytes, ids: Mapping[str, int]) -> int | None:
    """Returns the id of a URI's term or else of the term's lemma, if either is in the vocabulary."""
    # This drops a sense suffix, as in /c/en/test/n/wikt/en_1.
    term = uri.split(b"/", 4)[3].decode(errors="replace")
    if term in ids:
        return ids[term]
    if not term.isalpha():
        return None
    return ids.get(concept(term) or "")
