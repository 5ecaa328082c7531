"""An image with what is known about how it was taken."""

from dataclasses import dataclass, field, replace

import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.camera import Camera, OtherHalf
from statrec_ros.geometry.kinematics import Kinematics
from statrec_ros.geometry.mount import Mount
from statrec_ros.geometry.poses import Pose, inverse


@dataclass(frozen=True, eq=False)
class Frame:
    """An image to search, as the camera gave it.

    `target_from_camera` is the camera's pose at the stamp in the frame that results are wanted
    in, or None for results in the camera's frame. `camera_twist` (6,) is the camera's linear and
    angular velocity against that frame, in the camera's own axes, or None without TF.
    `camera_from_plane` is the pose of the table, whose z points up from it, or None if unknown.
    `depth` holds the z of each of the image's pixels in metres, with NaN for holes. If there was
    one that had to be left out, `depth_fault` says why. `other_half` is the half of CameraInfo that
    was not used, while the images may yet show it to be the right one.
    """

    image: Image
    camera: Camera
    name: str = ""
    stamp_ns: int = 0
    frame_id: str = ""
    target_from_camera: Pose | None = None
    camera_twist: Floats | None = None
    camera_from_plane: Pose | None = None
    depth: Floats | None = None
    depth_fault: str = ""
    other_half: OtherHalf | None = None
    kinematics: Kinematics | None = field(default=None, metadata={"stored": False})

    @property
    def mount(self) -> Mount | None:
        """The hand-eye transform that the camera's pose came through, if TF tells it."""
        return self.kinematics.known_mount if self.kinematics else None

    def with_other_half(self) -> "Frame":
        """Return the frame as the other half of its CameraInfo has it, if there is one."""
        if not (other := self.other_half):
            return self
        step, pose, kinematics = other.camera_from_other, self.target_from_camera, self.kinematics
        return replace(
            self,
            camera=other.camera,
            target_from_camera=step if pose is None else pose @ step,
            camera_from_plane=other.seen(self.camera_from_plane),
            other_half=other.swapped_with(self.camera),
            kinematics=kinematics
            and replace(kinematics, optical_from_camera=kinematics.optical_from_camera @ step),
        )


@dataclass(frozen=True, eq=False)
class BareFrame:
    """An image to search without its calibration, in which only image models can be found."""

    image: Image
    name: str = ""
    stamp_ns: int = 0
    frame_id: str = ""


AnyFrame = Frame | BareFrame


@dataclass(frozen=True, eq=False)
class View:
    """An image to learn from, as the camera gave it, with the part's pose in it.

    The plane, the depth and `other_half` are as in a `Frame`. If the pose came through TF, `mount`
    is the hand-eye transform that it was computed with.
    """

    image: Image
    camera: Camera
    camera_from_object: Pose
    name: str = ""
    camera_from_plane: Pose | None = None
    depth: Floats | None = None
    mount: Mount | None = None
    other_half: OtherHalf | None = None

    def with_other_half(self) -> "View":
        """Return the view as the other half of its CameraInfo has it, if there is one."""
        if not (other := self.other_half):
            return self
        return replace(
            self,
            camera=other.camera,
            camera_from_object=inverse(other.camera_from_other) @ self.camera_from_object,
            camera_from_plane=other.seen(self.camera_from_plane),
            mount=self.mount and self.mount.with_camera_at(other.camera_from_other),
            other_half=other.swapped_with(self.camera),
        )


def mirrored(frame: AnyFrame) -> AnyFrame:
    """Return the frame with its pixels flipped from left to right."""
    image = np.ascontiguousarray(frame.image[:, ::-1])
    if isinstance(frame, BareFrame) or frame.depth is None:
        return replace(frame, image=image)
    return replace(frame, image=image, depth=np.ascontiguousarray(frame.depth[:, ::-1]))


def depth_misfit(picture: Frame | View) -> str:
    """Why the picture's depth cannot be its image's. Empty if it can, or if there is none."""
    depth, (height, width) = picture.depth, picture.image.shape[:2]
    if depth is not None and depth.dtype.kind != "f":
        return f"The depth is an array of {depth.dtype}. Give floats, in metres."
    if depth is None or depth.shape == (height, width):
        return ""
    size = "x".join(map(str, depth.shape[::-1]))
    return (
        f"The depth has {size} pixels, but the image {width}x{height}. "
        "Use depth that is registered to the image."
    )
