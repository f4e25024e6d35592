"""The two things that the bundled model adds to the paper's choice of a clique."""

import numpy as np
from jaxtyping import Bool, Float, Shaped


def likeliest_nodes(
    words: Shaped[np.ndarray, "photos K"], m_i: Float[np.ndarray, "photos K"]
) -> Bool[np.ndarray, "photos K"]:
    """Marks each word's node under the photo that suits it best, so that a clique cannot hold one word five times."""
    best_first = np.argsort(-m_i, axis=None, kind="stable")
    _, first_places = np.unique(words.flat[best_first], return_index=True)
    marks = np.zeros(m_i.shape, bool)
    marks.flat[best_first[first_places]] = True
    return marks


def cover_photos(
    picked: Bool[np.ndarray, "photos K"],
    words: Shaped[np.ndarray, "photos K"],
    m_i: Float[np.ndarray, "photos K"],
    first_tags: int,
) -> Bool[np.ndarray, "photos K"]:
    """Returns the picked nodes, and one more for each photo that has none of its first tags among them.

    That one is the likeliest of those tags, and if possible a word that the plan does not have yet.
    """
    picked = picked.copy()
    is_first_tag = (words != "") & (np.arange(m_i.shape[1]) < first_tags)
    for photo, tags in enumerate(is_first_tag):
        if tags.any() and not picked[photo, tags].any():
            is_new = ~np.isin(words[photo], words[picked])
            picked[photo, np.where(tags, m_i[photo] + is_new, -1).argmax()] = True
    return picked
