"""Keeps a long story from beginning anew in each window.

A writer that has learned from whole stories opens one with its first passage, whatever that photo's role. So a later
window is written with the photo before it in the first place, and that photo's passage is thrown away.
"""

import dataclasses
from typing import NamedTuple

from vst_jax.types.drafts import Draft, Request
from vst_jax.types.windows import Window


class LeadIn(NamedTuple):
    """The photo before a window, as a window of its own, and its passage if that is kept from an earlier telling."""

    window: Window
    kept: str = ""

    def before(self, request: Request) -> Request:
        """Returns the request with this photo in front."""
        options = request.options
        options = dataclasses.replace(
            options,
            included=[[], *options.included],
            kept=options.kept and [self.kept, *options.kept],
            rejected=options.rejected and ["", *options.rejected],
        )
        return Request(self.window.followed_by(request.window), [[], *request.concepts], options)


def without_lead_in(draft: Draft) -> Draft:
    """Returns a draft without its first passage."""
    return Draft(draft.passages[1:], draft.title)
