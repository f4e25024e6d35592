"""Reads the lists of words in `word_lists/`."""

import importlib.resources


def read_words(name: str) -> frozenset[str]:
    """Returns the words of `word_lists/<name>.txt`, which has one a line. A line that starts with `#` is a comment."""
    path = importlib.resources.files("vst_jax.text") / "word_lists" / f"{name}.txt"
    lines = [line.strip() for line in path.read_text(encoding="utf-8").splitlines()]
    return frozenset(line for line in lines if line and not line.startswith("#"))
