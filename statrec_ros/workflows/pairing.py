"""Pairs each image with its calibration and the camera's pose at its stamp, live or from a bag."""

from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.transform_buffer import TransformBuffer, TransformError, TransformPending
from statrec_ros.io.images import decode_image
from statrec_ros.io.messages import Calibration, add_transform, calibration_of, stamp_of
from statrec_ros.settings import CameraSettings
from statrec_ros.workflows.drops import Dropped, dropping

MAX_WAITING = 64  # images, and so also the CameraInfo messages that are kept for them


@dataclass(frozen=True, eq=False)
class Shot:
    """An image message, not yet decoded, and what pairing found: its camera, or why it has none."""

    name: str
    message: Any
    frame_id: str
    calibration: Calibration | None = None
    target_from_camera: Pose | None = None
    drop: Dropped | None = None

    @property
    def stamp_ns(self) -> int:
        """The image's stamp."""
        return stamp_of(self.message)

    def frame(self) -> Frame:
        """The decoded frame. Raises `Dropped` if there is none."""
        if self.drop:
            raise self.drop
        assert self.calibration
        with dropping("bad_image"):
            image, camera = decode_image(self.message), self.calibration.camera
        if image.shape[:2] != (camera.height, camera.width):
            raise Dropped(
                "bad_calibration",
                f"The image has {image.shape[1]}x{image.shape[0]} pixels, "
                f"but CameraInfo describes {camera.width}x{camera.height}",
                "Calibrate the camera at the resolution that it runs at.",
            )
        return Frame(
            image, camera, self.name, self.stamp_ns, self.frame_id, self.target_from_camera
        )


class Pairer:
    """Holds images back until their TF and CameraInfo have come, or `tf_timeout` has passed.

    Times are seconds on any clock of the caller's. An empty `target_frame` means the camera's.
    """

    def __init__(self, settings: CameraSettings, rectified: bool, target_frame: str = "") -> None:
        self.settings, self.rectified, self.target_frame = settings, rectified, target_frame
        self._images = 0
        self._transforms = TransformBuffer()
        self._refused_transforms: dict[str, InputError] = {}  # by child frame
        self._infos: deque[Any] = deque(maxlen=MAX_WAITING)
        self._waiting: deque[tuple[float, Shot]] = deque()

    def add_image(self, message: Any, now: float) -> None:
        """Take an Image or a CompressedImage."""
        shot = Shot(str(self._images), message, message.header.frame_id.lstrip("/"))
        self._waiting.append((now + self.settings.tf_timeout, shot))
        self._images += 1

    def add_info(self, message: Any) -> None:
        """Take a CameraInfo."""
        self._infos.append(message)

    def add_transforms(self, message: Any, static: bool) -> None:
        """Take a TFMessage. A faulty transform is left out, and named when a lookup fails."""
        for stamped in message.transforms:
            try:
                add_transform(self._transforms, stamped, static)
                self._refused_transforms.pop(stamped.child_frame_id, None)
            except TransformError as error:
                self._refused_transforms[stamped.child_frame_id] = error

    def release(self, now: float) -> list[Shot]:
        """The images that need wait no longer, paired or dropped, in the order of their arrival."""
        shots = []
        while self._waiting:
            deadline, shot = self._waiting[0]
            try:
                shot = self._pair(shot)
            except Dropped as drop:
                may_come = not self._infos or isinstance(drop.__cause__, TransformPending)
                if may_come and now < deadline and len(self._waiting) <= MAX_WAITING:
                    break
                shot = replace(shot, drop=drop)
            self._waiting.popleft()
            shots.append(replace(shot, frame_id=self.target_frame.lstrip("/") or shot.frame_id))
        return shots

    def target_from_optical(self, message: Any, seconds_before: float = 0.0) -> Pose:
        """The pose of an image's frame when it was taken, or some time before."""
        stamp_ns = stamp_of(message)
        if stamp_ns:  # zero means "not stamped", whatever the offset
            stamp_ns += round((self.settings.time_offset - seconds_before) * 1e9)
        try:
            return self._transforms.lookup(self.target_frame, message.header.frame_id, stamp_ns)
        except TransformError as error:
            refused = "".join(f" {fault}" for fault in self._refused_transforms.values())
            cause = f"No TF for the image's stamp. {error.cause}"
            raise Dropped("no_tf", cause, error.remedy + refused) from error

    def _pair(self, shot: Shot) -> Shot:
        calibration = self._calibration_at(shot.stamp_ns)
        pose = calibration.optical_from_camera
        if self.target_frame:
            pose = self.target_from_optical(shot.message) @ (np.eye(4) if pose is None else pose)
        return replace(shot, calibration=calibration, target_from_camera=pose)

    def _calibration_at(self, stamp_ns: int) -> Calibration:
        if not self._infos:
            raise Dropped(
                "no_camera_info",
                "No CameraInfo has come with the images",
                "Check the name of its topic, and that the camera's driver publishes it.",
            )
        earlier = (info for info in reversed(self._infos) if stamp_of(info) <= stamp_ns)
        with dropping("bad_calibration"):
            return calibration_of(next(earlier, self._infos[-1]), self.rectified)
