"""All that is learned about one class."""

from dataclasses import dataclass

from statrec_ros.geometry.part import Part
from statrec_ros.points.model import PointModel


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """A part's densities, and the distances of the views that they were learned from."""

    part: Part
    points: PointModel
    view_count: int
    distances: tuple[float, float]  # m from the box's centre: the nearest view and the farthest

    def __post_init__(self) -> None:
        if not 0 < self.distances[0] <= self.distances[1] < float("inf"):
            raise ValueError(f"the taught distances are {self.distances}")
