"""Angles that were typed in the wrong unit."""

import math
from collections.abc import Sequence

from statrec_ros.errors import InputError

MOST_TURN = 2 * math.pi + 0.02  # rad, with room for rounding; more was given in degrees


def require_radians(angles: Sequence[float]) -> None:
    """Refuse a roll, pitch and yaw that can only be degrees."""
    if not all(abs(angle) <= MOST_TURN for angle in angles):
        raise InputError(
            f"The angles {list(angles)} are not within a full turn",
            "Give them in radians: 90 degrees is 1.5708.",
        )
