"""All that is learned about one class."""

from dataclasses import dataclass

from statrec_ros.appearance.posed import PosedAppearance
from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.points.model import PointModel
from statrec_ros.recognition.depth.range_teaching import RangeModel
from statrec_ros.recognition.examination.verdict import Verdict
from statrec_ros.recognition.robot.hand_eye import HandEye
from statrec_ros.recognition.teaching.footing import Footing
from statrec_ros.recognition.teaching.site import Site


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """A part's densities, and the distances of the views that they were learned from."""

    part: Part
    points: PointModel
    appearance: PosedAppearance
    hull: Floats  # (N, 3) points on the visual hull
    repeatability: float  # the share of a view's features that its neighbours show too
    view_count: int
    distances: tuple[float, float]  # m from the box's centre: the nearest view and the farthest
    set_aside: tuple[str, ...]  # the views that missed the box or contradicted the others
    symmetry_found: bool  # whether `part`'s symmetry came from training, and not from the user
    footing: Footing
    ranges: RangeModel | None = None  # if it was taught with depth
    site: Site | None = None  # if its box or its frame was not given
    hand_eye: HandEye | None = None  # unless refining the views' poses has failed
    verdict: Verdict | None = None  # if it has been examined

    def __post_init__(self) -> None:
        if self.hull.shape[1:] != (3,) or not len(self.hull):
            raise ValueError(f"the hull has the shape {self.hull.shape}")
        if not 0 < self.distances[0] <= self.distances[1] < float("inf"):
            raise ValueError(f"the taught distances are {self.distances}")

    def corrected(self, view: View) -> View:
        """The view without the robot's errors, as far as training has found those."""
        return self.hand_eye.corrected(view) if self.hand_eye else view
