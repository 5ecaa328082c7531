"""A part's point mixture, as it is stored."""

from dataclasses import dataclass

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.features.colour import SHAPE
from statrec_ros.points.states import States


@dataclass(frozen=True, eq=False)
class PointModel:
    """A part's point mixture at each octave, finest first: which edges show depends on scale."""

    octaves: tuple[States, ...]
    palette: Floats | None  # the part's color histogram, if it was taught in color

    def __post_init__(self) -> None:
        if not (self.octaves and all(states.is_edge.any() for states in self.octaves)):
            raise ValueError("the point mixture is empty")
        if self.palette is not None and self.palette.shape != (np.prod(SHAPE),):
            raise ValueError(f"the palette has the shape {self.palette.shape}")
