"""Defines the colours and the class that all figures share."""

import io

from matplotlib import figure

# What is in the plan has a colour that stands out from the rest.
PLAN = "#c2410c"
REST = "#9db4c9"
# These are distinct to the colour-blind too.
PHOTO_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9")


class Figure(figure.Figure):
    """A figure that shows itself in a notebook, with no need of pyplot and its global state. Its size is in inches."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), dpi=110, layout="constrained")

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()
