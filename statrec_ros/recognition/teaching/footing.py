"""How a part rests on the table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import inverse
from statrec_ros.points.learning.firmness import FIRM, firmness
from statrec_ros.points.learning.table import TABLE_QUANTILE, TABLE_SLACK
from statrec_ros.points.states import States

BASE_BAND = 1.5  # px about the lowest states, within which the bottom edges' lie
MOST_TILT = np.radians(3.0)  # beyond which a part is never taken to rest


@dataclass(frozen=True)
class Footing:
    """The table in the object frame, as it was while the part was taught."""

    height: float  # m; its z below the box's centre
    up: tuple[float, float, float] = (0.0, 0.0, 1.0)
    measured: bool = False  # whether TF gave it, and not the part's lowest edges


def learn_footing(views: Sequence[View], states: States, part: Part) -> Footing:
    """From the views' plane if the part stood on that, or else from its lowest firm edges."""
    firm = states.is_edge & (firmness(states) > FIRM)
    heights = states.means[firm if firm.any() else states.is_edge, 2]
    misses = np.abs(heights - np.quantile(heights, TABLE_QUANTILE, method="lower"))
    lowest = float(np.median(heights[misses < BASE_BAND * states.resolution]))
    planes = [
        (inverse(view.camera_from_plane) @ view.camera_from_object)[2]
        for view in views
        if view.camera_from_plane is not None
    ]
    x, y, z, offset = np.median(planes, axis=0).tolist() if planes else [0.0] * 4
    if z > np.cos(MOST_TILT):
        height = -(x * part.center[0] + y * part.center[1] + offset) / z
        if abs(height - lowest) < TABLE_SLACK * states.resolution:  # and not on a pedestal
            return Footing(height, (x, y, z), measured=True)
    return Footing(lowest)
