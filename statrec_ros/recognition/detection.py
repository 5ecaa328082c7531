"""What the localizer says about one instance of a part."""

from dataclasses import dataclass
from enum import Enum

from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse
from statrec_ros.recognition.reasons import Reason


class DepthUse(Enum):
    """What depth did for a pose."""

    NONE = "none"  # there was none at the part, or it was not wanted
    USED = "used"
    DISAGREES = "disagrees"


@dataclass(frozen=True, eq=False)
class Rival:
    """Another class or pose that could explain the same features."""

    label: str
    score: float
    pose: Pose
    covariance: Floats


@dataclass(frozen=True, eq=False)
class Shift:
    """By how much resting parts seem to move between viewpoints, and the error that this shows."""

    distance: float
    angle: float
    covariance: Floats


@dataclass(frozen=True, eq=False)
class Detection:
    """A part's class and pose, in the frame's target frame, or else in the camera's.

    `pose` is that of the reported frame, which `Part.origin` places in the object frame.
    `covariance` is 6x6 in ROS order. `pixel` is the projected origin in the image as given.
    `instance` stays the same while the part is tracked. `search` names the stage that proposed
    the pose, such as "axes" for the per-axis search. `resting` says that the pose was held to the
    frame's plane.
    """

    label: str
    score: float
    reason: Reason | None  # why it is not pickable
    pose: Pose
    covariance: Floats
    pixel: tuple[float, float]
    instance: int
    search: str
    rivals: tuple[Rival, ...] = ()
    depth: DepthUse = DepthUse.NONE
    depth_scale: float = 1.0  # by which the depth was divided
    resting: bool = False
    views: int = 1  # the viewpoints that were fused into the pose
    shift: Shift | None = None  # while one is evident; `covariance` then holds its own

    @property
    def pickable(self) -> bool:
        """Whether nothing speaks against picking the part at this pose."""
        return self.reason is None


@dataclass(frozen=True)
class ImageDetection:
    """A part's class and its pose in the image.

    `pixel` is where the first taught image's centre lies, and `size` that of a box about it which
    holds the part. `angle` is counter-clockwise as displayed. `turn` counts from the first
    turntable image, and is None for a flat part. The rest is as in `Detection`.
    """

    label: str
    score: float
    reason: Reason | None  # why it is not pickable
    pixel: tuple[float, float]
    angle: float
    scale: float
    turn: float | None
    size: tuple[float, float]
    instance: int
    search: str

    @property
    def pickable(self) -> bool:
        """Whether nothing speaks against picking the part at this pose."""
        return self.reason is None


def object_pose(found: Detection, part: Part) -> Pose:
    """The pose of the taught object frame, which holds the box, and not of the reported one."""
    return found.pose @ inverse(part.object_from_reported)
