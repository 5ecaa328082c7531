"""An image with what is known about how it was taken."""

from dataclasses import dataclass

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import Pose


@dataclass(frozen=True, eq=False)
class Frame:
    """An image to search, as the camera gave it.

    `target_from_camera` is the camera's pose at the stamp in the frame that results are wanted
    in, or None for results in the camera's frame. `camera_twist` (6,) is the camera's linear and
    angular velocity against that frame, in the camera's own axes, or None without TF.
    `camera_from_plane` is the pose of the table, whose z points up from it, or None if unknown.
    """

    image: Image
    camera: Camera
    name: str = ""
    stamp_ns: int = 0
    frame_id: str = ""
    target_from_camera: Pose | None = None
    camera_twist: Floats | None = None
    camera_from_plane: Pose | None = None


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
    """An image to learn from, as the camera gave it, with the part's pose in it."""

    image: Image
    camera: Camera
    camera_from_object: Pose
    name: str = ""
