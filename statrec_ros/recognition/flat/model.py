"""A flat part's point mixture: states in one plane, seen from one direction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.vectors import Triple
from statrec_ros.points.model import PointModel


@dataclass(frozen=True)
class Gauge:
    """What gives a flat part its size."""

    resolution: float  # m/px on its upper face, in the first taught image
    height: float  # m


@dataclass(frozen=True, eq=False)
class FlatModel:
    """The states lie on the upper face of the part's box. Unless `metric`, lengths are nominal.

    The object frame's x points to the right in the first taught image, and its y upwards.
    """

    part: Part
    points: PointModel
    hull: Floats  # (N, 3) points that fill the upper face's outline
    reference: tuple[float, float, float]  # what the first taught image's centre shows
    resolution: float  # m/px in that image
    metric: bool
    crisp: bool  # whether its edges tell all: between them it has no shading to speak of

    def __post_init__(self) -> None:
        if self.hull.shape[1:] != (3,) or not len(self.hull):
            raise ValueError(f"the hull has the shape {self.hull.shape}")
        if not 0 < self.resolution < float("inf"):
            raise ValueError(f"the resolution is {self.resolution}")

    @cached_property
    def pivot(self) -> Floats:
        """The point about which a turn moves the edges least, such as the centre of a ring."""
        states = self.points.octaves[0]
        along = states.tangents * np.sqrt(states.weights)
        return np.asarray(np.linalg.lstsq(along, np.sum(along * states.means, axis=1), 1e-3)[0])

    @property
    def face(self) -> Triple:
        """The middle of the upper face."""
        return self.part.centre[0], self.part.centre[1], self.reference[2]
