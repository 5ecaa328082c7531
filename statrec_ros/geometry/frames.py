"""An image with what is known about how it was taken."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.camera import AlternateCalibration, Camera
from statrec_ros.geometry.poses import Pose, inverse
from statrec_ros.geometry.region import Region
from statrec_ros.geometry.transform_buffer import TransformBuffer
from statrec_ros.geometry.transform_link import Mount, TransformError

MAX_MOVING_FRAMES = 16  # two arms' joints; each is tried as the camera's carrier
TF_LAG_NS = 5 * 10**7  # an image does not wait for links that TF does not hang it from

UNCALIBRATED = Camera(1, 1, 1.0, 1.0, 0.0, 0.0)
"""The camera of a frame without a calibration, in which only image models can be found."""


@dataclass(frozen=True, eq=False)
class Kinematics:
    """What TF knows about the camera around one image, for as long as the buffer remembers.

    `stamp_ns` is the image's, with `time_offset` added.
    """

    buffer: TransformBuffer
    target: str
    optical: str
    optical_from_camera: Pose
    stamp_ns: int
    time_offset: float = 0.0
    hand_eye_frame: str = ""

    def camera_at(self, seconds: float) -> Pose | None:
        """Return `target_from_camera` that many seconds after the stamp, if it is known."""
        with suppress(TransformError):
            stamp_ns = self.stamp_ns + round(seconds * 1e9)
            pose = self.buffer.lookup(self.target, self.optical, stamp_ns)
            return pose @ self.optical_from_camera
        return None

    def hand_pose(self) -> Pose | None:
        """Return the pose of the moving link that carries the camera, if one does."""
        if not (carrier := self.buffer.carrier_of(self.target, self.optical)):
            return None
        link, base = carrier
        return self.buffer.lookup(base, link, self.stamp_ns)

    @cached_property
    def is_fixed(self) -> bool:
        """Whether nothing in TF can move the camera against the target."""
        return self.buffer.is_fixed(self.target, self.optical)

    @cached_property
    def mount(self) -> Mount | None:
        """The hand-eye transform, if TF shows one. Raises if `hand_eye_frame` is not on the way."""
        mount = self.buffer.mount(self.target, self.optical, self.stamp_ns, self.hand_eye_frame)
        return mount and mount.with_camera_at(self.optical_from_camera)

    @property
    def known_mount(self) -> Mount | None:
        """`mount`, or None where that would raise."""
        with suppress(TransformError):
            return self.mount
        return None

    @cached_property
    def moving_frames(self) -> dict[str, Pose]:
        """The poses `target_from_frame` of the moving frames that might carry the camera."""
        poses = {}
        frames = self.buffer.moving_frames()[:MAX_MOVING_FRAMES]
        for lag_ns, frame in product((TF_LAG_NS, 0), frames):
            with suppress(TransformError):
                poses[frame] = self.buffer.lookup(self.target, frame, self.stamp_ns - lag_ns)
        return poses


@dataclass(frozen=True, eq=False)
class Frame:
    """An image to search, as the camera gave it.

    `target_from_camera` is the camera's pose at the stamp in the frame that results are wanted in,
    or None for results in the camera's frame. `camera_twist` (6,) is the camera's linear and
    angular velocity against that frame, in the camera's own axes, or None without TF.
    `camera_from_plane` is the pose of the table, whose z points up from it, or None if unknown.
    `depth` holds the z of each of the image's pixels in metres, with NaN for holes. If there was
    one that had to be left out, `depth_fault` says why. `alternate_calibration` is the half of
    CameraInfo that was not used, while the images may yet show it to be the right one.
    `region`, in the camera's frame, limits the search and the results.
    """

    image: Image
    camera: Camera = UNCALIBRATED
    name: str = ""
    stamp_ns: int = 0
    frame_id: str = ""
    target_from_camera: Pose | None = None
    camera_twist: Floats | None = None
    camera_from_plane: Pose | None = None
    depth: Floats | None = None
    depth_fault: str = ""
    alternate_calibration: AlternateCalibration | None = None
    kinematics: Kinematics | None = None
    region: Region | None = None

    @property
    def is_calibrated(self) -> bool:
        """Whether the camera is known, so that poses can be metric."""
        return self.camera != UNCALIBRATED

    @property
    def camera_pose(self) -> Pose:
        """`target_from_camera`; without a target frame, the camera's own is the target."""
        return np.eye(4) if self.target_from_camera is None else self.target_from_camera

    @property
    def mount(self) -> Mount | None:
        """The hand-eye transform that the camera's pose came through, if TF tells it."""
        return self.kinematics.known_mount if self.kinematics else None

    def with_alternate_calibration(self) -> "Frame":
        """Return the frame as the other half of its CameraInfo has it, if there is one."""
        if not (other := self.alternate_calibration):
            return self
        step, pose, kinematics = other.camera_from_other, self.target_from_camera, self.kinematics
        return replace(
            self,
            camera=other.camera,
            target_from_camera=step if pose is None else pose @ step,
            camera_from_plane=other.seen(self.camera_from_plane),
            alternate_calibration=other.swapped_with(self.camera),
            region=self.region and self.region.transformed(inverse(step)),
            kinematics=kinematics
            and replace(kinematics, optical_from_camera=kinematics.optical_from_camera @ step),
        )


@dataclass(frozen=True, eq=False)
class View:
    """An image to learn from, as the camera gave it, with the part's pose in it.

    The plane, the depth and `alternate_calibration` are as in a `Frame`. If the pose came through
    TF, `mount` is the hand-eye transform that it was computed with.
    """

    image: Image
    camera: Camera
    camera_from_object: Pose
    name: str = ""
    camera_from_plane: Pose | None = None
    depth: Floats | None = None
    mount: Mount | None = None
    alternate_calibration: AlternateCalibration | None = None

    def with_alternate_calibration(self) -> "View":
        """Return the view as the other half of its CameraInfo has it, if there is one."""
        if not (other := self.alternate_calibration):
            return self
        return replace(
            self,
            camera=other.camera,
            camera_from_object=inverse(other.camera_from_other) @ self.camera_from_object,
            camera_from_plane=other.seen(self.camera_from_plane),
            mount=self.mount and self.mount.with_camera_at(other.camera_from_other),
            alternate_calibration=other.swapped_with(self.camera),
        )


def mirrored(frame: Frame) -> Frame:
    """Return the frame with its pixels flipped from left to right."""
    image = np.ascontiguousarray(frame.image[:, ::-1])
    if frame.depth is None:
        return replace(frame, image=image)
    return replace(frame, image=image, depth=np.ascontiguousarray(frame.depth[:, ::-1]))


def depth_misfit(picture: Frame | View) -> str:
    """Why the picture's depth cannot be its image's. Empty if it can, or if there is none."""
    depth, (height, width) = picture.depth, picture.image.shape[:2]
    if depth is not None and depth.dtype.kind != "f":
        return f"The depth is an array of {depth.dtype}. Give floats, in meters."
    if depth is None or depth.shape == (height, width):
        return ""
    size = "x".join(map(str, depth.shape[::-1]))
    return (
        f"The depth has {size} pixels, but the image {width}x{height}. "
        "Use depth that is registered to the image."
    )
