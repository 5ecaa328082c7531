"""Numbers as people read and type them: with no exponent, and no minus before a zero."""

import math

import numpy as np
from numpy.typing import ArrayLike


def fixed(values: ArrayLike, decimals: int) -> str:
    """Each with that many decimals."""
    rounded = np.round(np.ravel(values), decimals) + 0.0  # which turns -0.0 into 0.0
    return " ".join(f"{value:.{decimals}f}" for value in rounded)


def numbers(values: ArrayLike, decimals: int = 6) -> str:
    """Each with up to that many decimals, as they are typed after a flag."""
    return " ".join(word.rstrip("0").rstrip(".") for word in fixed(values, decimals).split())


def describe_miss(length: float, angle: float) -> str:
    """Metres and radians, in millimetres and degrees."""
    return f"{1000 * length:.2f} mm and {math.degrees(angle):.2f} degrees"
