"""Numbers as people read them."""

import numpy as np


def significant(value: float, digits: int) -> str:
    """With that many significant digits and no exponent, so that a tiny chance does not show as 0."""
    if not value or not np.isfinite(value):
        return f"{value:g}"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:.{max(digits - 1 - exponent, 0)}f}"
