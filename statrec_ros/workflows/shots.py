"""An image message with all that belongs to it, and how it becomes a frame."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import AlternateCalibration, Calibration, Camera
from statrec_ros.geometry.frames import UNCALIBRATED, Frame, Kinematics, depth_misfit
from statrec_ros.geometry.poses import Pose
from statrec_ros.io.depths import decode_depth
from statrec_ros.io.images import ImageDecoder
from statrec_ros.io.messages import stamp_of
from statrec_ros.workflows.drops import Dropped, dropping


@dataclass(frozen=True, eq=False)
class Shot:
    """An image message, not yet decoded, and what pairing found: its camera, or why it has none."""

    name: str
    message: Any
    frame_id: str
    decoder: ImageDecoder
    calibration: Calibration | None = None
    alternate_calibration: AlternateCalibration | None = None
    target_from_camera: Pose | None = None
    camera_twist: Floats | None = None
    kinematics: Kinematics | None = None
    camera_from_plane: Pose | None = None
    depth: Any = None  # its message
    depth_fault: str = ""
    check: Callable[[Image], None] | None = None  # may drop the decoded image
    drop: Dropped | None = None

    @property
    def stamp_ns(self) -> int:
        """The image's stamp."""
        return stamp_of(self.message)

    @cached_property
    def image(self) -> Image:
        """The decoded image. Raises `Dropped` if it is unfit."""
        with dropping("bad_image"):
            image = self.decoder.decode(self.message)
        if self.check:
            self.check(image)
        return image

    def frame(self) -> Frame:
        """The decoded frame, with its calibration if it has one. Raises `Dropped` if unfit."""
        if self.drop:
            raise self.drop.without_traceback()
        origin = self.name, self.stamp_ns, self.frame_id
        if not self.calibration:
            return Frame(self.image, UNCALIBRATED, *origin)
        require_size(self.image, camera := self.calibration.camera)
        placing = self.target_from_camera, self.camera_twist, self.camera_from_plane
        context = self.depth_fault, self.alternate_calibration, self.kinematics
        return self._with_depth(Frame(self.image, camera, *origin, *placing, None, *context))

    def _with_depth(self, frame: Frame) -> Frame:
        if self.depth is None:
            return frame
        try:
            deep = replace(frame, depth=decode_depth(self.depth))
        except InputError as error:
            return replace(frame, depth_fault=str(error))
        return replace(frame, depth_fault=misfit) if (misfit := depth_misfit(deep)) else deep


def require_size(image: Image, camera: Camera) -> None:
    """Raise `Dropped` unless the camera is calibrated for images of this size."""
    if image.shape[:2] != (camera.height, camera.width):
        raise Dropped(
            "bad_calibration",
            f"The image has {image.shape[1]}x{image.shape[0]} pixels, "
            f"but its calibration describes {camera.width}x{camera.height}",
            "Calibrate the camera at the resolution that it runs at.",
        )
