"""What the figures share."""

import io

from matplotlib import figure

PLAN, REST = "#c2410c", "#9db4c9"
PHOTO_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9")  # Distinct to the colour-blind too.


class Figure(figure.Figure):
    """Shows itself in a notebook, with no need of pyplot and its global state."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), dpi=110, layout="constrained")

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()
