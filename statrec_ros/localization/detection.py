"""What the localizer says about a frame, and about each part in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import cv2

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, PoseEstimate, inverse, to_quaternion
from statrec_ros.localization.velocity import Velocity
from statrec_ros.picking.grasps import Grasp
from statrec_ros.picking.occlusion import Body


class Reason(str, Enum):
    """The cause that keeps a detection from being pickable."""

    LOW_SCORE = "low_score"
    WRONG_DEPTH = "wrong_depth"
    UNCERTAIN_POSITION = "uncertain_position"
    UNCERTAIN_ANGLE = "uncertain_angle"
    AT_BORDER = "at_border"
    COVERED = "covered"
    OCCLUDED = "occluded"
    NO_GRASP = "no_grasp"
    NO_PLANE = "no_plane"
    WRONG_MOUNT = "wrong_mount"
    WRONG_TIME = "wrong_time"
    WRONG_CALIBRATION = "wrong_calibration"


class DepthUse(Enum):
    """What depth did for a pose."""

    NONE = "none"  # there was none at the part, or it was not wanted
    USED = "used"
    DISAGREES = "disagrees"  # by a few millimeters, so that the pose is the image's alone
    CONTRADICTS = "contradicts"  # it shows no such part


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


@dataclass(frozen=True)
class ImagePose:
    """How a part without a metric pose lies about its detection's pixel."""

    angle: float  # rad, counter-clockwise as displayed
    scale: float  # of the taught size
    turn: float | None  # rad from the first turntable image; None for a flat part
    size: tuple[float, float]  # px of a box about the pixel that holds the part

    def outline(self, pixel: tuple[float, float]) -> Floats:
        """Return the corners (4, 2) of that box about the detection's pixel."""
        return cv2.boxPoints((pixel, self.size, -math.degrees(self.angle))).astype(float)


@dataclass(frozen=True, eq=False)
class Detection:
    """One instance of a taught part in one frame.

    A metric one has the pose of the model's reported frame, in the frame's target frame or else in
    the camera's. Any other has an `image_pose`, and asking for its `pose` raises.
    """

    label: str
    score: float  # the posterior of this class and pose against all rivals, and against nothing
    reason: Reason | None  # why it is not pickable
    pixel: tuple[float, float]  # the reported origin, or the first taught image's center
    instance: int  # the same while the part is tracked
    proposer: str  # that found it, such as "axes" for the per-axis search
    estimate: PoseEstimate | None = None
    image_pose: ImagePose | None = None
    rivals: tuple[Rival, ...] = ()
    depth: DepthUse = DepthUse.NONE
    depth_scale: float = 1.0  # by which the depth was divided
    resting: bool = False  # whether the pose was held to the frame's plane
    views: int = 1  # the viewpoints that were fused into the pose
    # This frame's alone, before the verifier's factor: that and fusion hide a wrong calibration.
    unfused: PoseEstimate | None = None
    shift: Shift | None = None  # while one is evident; `covariance` then includes its own
    motion: Velocity | None = None  # of the box's center, from a track's second frame on
    visible: float = 1.0  # the share of its silhouette that is in the image and behind no other
    grasps: tuple[Grasp, ...] | None = None  # the free ones, best first, if its class has any
    failed_picks: int = 0  # that were reported of this part

    @property
    def pickable(self) -> bool:
        """Whether nothing speaks against picking the part at this pose."""
        return self.reason is None

    @property
    def pose(self) -> Pose:
        """The pose as a 4x4 matrix, `target_from_reported`."""
        return self._metric.pose

    @property
    def position(self) -> Floats:
        """The position (3,) in meters."""
        return self.pose[:3, 3]

    @property
    def orientation(self) -> Floats:
        """The orientation (4,) as a quaternion in ROS order: x, y, z, w."""
        return to_quaternion(self.pose)

    @property
    def covariance(self) -> Floats:
        """The covariance (6, 6) in ROS order: position, then rotation about the parent's axes."""
        return self._metric.covariance

    @property
    def velocity(self) -> Floats | None:
        """The velocity (3,) in m/s, from a track's second frame on."""
        return self.motion.mean if self.motion else None

    @property
    def velocity_covariance(self) -> Floats | None:
        """The covariance (3, 3) of `velocity`."""
        return self.motion.covariance if self.motion else None

    @property
    def moving(self) -> bool:
        """Whether the velocity is more than the poses' errors explain."""
        return bool(self.motion and self.motion.is_significant)

    @property
    def _metric(self) -> PoseEstimate:
        if self.estimate is None:
            raise InputError(
                f"'{self.label}' was found in the image, and has no metric pose",
                "Read its pixel and image_pose, or teach it from posed views or on a known table.",
            )
        return self.estimate


@dataclass(frozen=True, eq=False)
class Result:
    """A frame's detections in pick order, with all else that its search has shown."""

    frame: Frame
    detections: Sequence[Detection]
    seconds: float = 0.0  # from the decoded image to the result
    search_seconds: float = 0.0  # of the per-axis tasks
    background: str = ""  # given a static one: "static", or "fallback" if it did not match
    best_rejected: tuple[str, float] | None = None  # the label and score that lost to "nothing"
    warnings: tuple[InputError, ...] = ()  # what the result may lack, or the user should mend
    fault: InputError | None = None  # of the set-up, which keeps all poses from being pickable
    suspects: tuple[Body, ...] = ()  # parts that may be there, though too unlikely to report
    leftovers: bool = False  # whether the frame's bin may hold parts that were not detected
    cut_short: bool = False  # whether the bound on a frame's work has ended the search
    next_view: Pose | None = None  # `target_from_camera` to look from, if nothing new is pickable

    @property
    def metric(self) -> list[Detection]:
        """The detections that have a metric pose."""
        return [found for found in self.detections if found.estimate]

    @property
    def status(self) -> str:
        """One of "fault", "pickable", "none_pickable" and "empty"."""
        if self.fault or not (self.detections or self.leftovers or self.cut_short):
            return "fault" if self.fault else "empty"
        return "pickable" if any(found.pickable for found in self.detections) else "none_pickable"


def object_pose(found: Detection | Rival, part: Part) -> Pose:
    """Return the pose of the taught object frame, which holds the box, not of the reported one."""
    return found.pose @ inverse(part.object_from_reported)
