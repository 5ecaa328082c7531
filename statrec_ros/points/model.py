"""A part's point mixture, as it is stored."""

from dataclasses import dataclass

from statrec_ros.points.states import States


@dataclass(frozen=True, eq=False)
class PointModel:
    """The part's states, with the taught views' scale."""

    states: States
    resolution: float  # m/px in the taught views, where the weights hold

    def __post_init__(self) -> None:
        if not (len(self.states.means) and self.resolution > 0):
            raise ValueError("the point mixture is empty")
