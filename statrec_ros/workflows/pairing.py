"""Pairs each image with its calibration and the camera's pose at its stamp, live or from a bag."""

import math
from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.mount import Mount
from statrec_ros.geometry.poses import Pose, inverse, turn_of
from statrec_ros.geometry.transform_buffer import TransformBuffer, TransformError, TransformPending
from statrec_ros.io.messages import (
    Calibration,
    add_transform,
    calibration_of,
    in_first_frame,
    stamp_of,
)
from statrec_ros.settings import CameraSettings
from statrec_ros.workflows.depths import PATIENCE, DepthStream
from statrec_ros.workflows.drops import Dropped, dropping
from statrec_ros.workflows.shots import Shot

MAX_WAITING = 64  # images, and so also the CameraInfo messages that are kept for them
# Seconds before its stamp at which an image may really have been taken. An arm that had just
# stopped, or was about to start, must not count as still.
STAMP_ERRORS = (0.1, 0.05, 0.01, -0.025, -0.05, -0.075, -0.1)
REACH = 0.5  # m to a part, at which turning and shifting the camera are weighed against each other


class Pairer:
    """Holds images back until their TF and CameraInfo have come, or `tf_timeout` has passed.

    They also wait a moment for their depth, but not once that has failed to come.
    Times are seconds on any clock of the caller's. An empty `target_frame` means the camera's.
    While `metric` is off and there is no plane, images need neither, and stay in their own frame.
    """

    def __init__(self, settings: CameraSettings, rectified: bool, target_frame: str = "") -> None:
        self.settings, self.rectified, self.target_frame = settings, rectified, target_frame
        self.metric = True
        self.depths = DepthStream()
        self._images = 0
        self._transforms = TransformBuffer()
        self._refused_transforms: dict[str, InputError] = {}  # by child frame
        self._infos: deque[Any] = deque(maxlen=MAX_WAITING)
        self._waiting: deque[tuple[float, Shot]] = deque()

    @property
    def kind(self) -> str:
        """What the images are taken to be, in a word."""
        return "rectified" if self.rectified else "unrectified"

    @property
    def is_waiting(self) -> bool:
        """Whether any image is being held back."""
        return bool(self._waiting)

    def add_image(self, message: Any, now: float) -> None:
        """Take an Image or a CompressedImage."""
        shot = Shot(str(self._images), message, message.header.frame_id.lstrip("/"))
        self._waiting.append((now, shot))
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
                self._refused_transforms[stamped.child_frame_id] = error.bare()

    def release(self, now: float) -> list[Shot]:
        """The images that need wait no longer, paired or dropped, in the order of their arrival."""
        shots = []
        while self._waiting:
            arrival, shot = self._waiting[0]
            room = len(self._waiting) <= MAX_WAITING
            if self.metric and self.depths.may_bring(shot.message):
                if room and now < arrival + PATIENCE:
                    break
                self.depths.expected = False
            try:
                shot = self._pair(shot) if self.metric or self.settings.plane_frame else shot
            except Dropped as drop:
                may_come = not self._infos or isinstance(drop.__cause__, TransformPending)
                if may_come and room and now < arrival + self.settings.tf_timeout:
                    break
                shot = replace(shot, frame_id=self._frame_of(shot), drop=drop.bare())
            self._waiting.popleft()
            shots.append(shot)
        return shots

    def target_from_optical(self, message: Any, seconds_before: float = 0.0) -> Pose:
        """The pose of an image's frame when it was taken, or some time before."""
        return self._from_optical(self.target_frame, message, seconds_before)

    def mount_of(self, shot: Shot) -> Mount | None:
        """The hand-eye transform behind a paired shot's pose, if TF shows one."""
        optical, child = shot.message.header.frame_id, self.settings.hand_eye_frame
        with dropping("no_mount"):
            mount = self._transforms.mount(
                self.target_frame, optical, self._taken_ns(shot.message), child
            )
        offset = shot.calibration.optical_from_camera if shot.calibration else None
        if mount is None or offset is None:
            return mount
        return replace(mount, holder_from_camera=mount.holder_from_camera @ offset)

    def _taken_ns(self, message: Any, seconds_before: float = 0.0) -> int:
        stamp_ns = stamp_of(message)  # zero means "not stamped", whatever the offset
        return stamp_ns and stamp_ns + round((self.settings.time_offset - seconds_before) * 1e9)

    def _from_optical(self, frame: str, message: Any, seconds_before: float = 0.0) -> Pose:
        stamp_ns = self._taken_ns(message, seconds_before)
        try:
            return self._transforms.lookup(frame, message.header.frame_id, stamp_ns)
        except TransformError as error:
            refused = "".join(f" {fault}" for fault in self._refused_transforms.values())
            cause = f"No TF for the image's stamp. {error.cause}"
            raise Dropped("no_tf", cause, error.remedy + refused) from error

    def is_fixed(self, message: Any) -> bool:
        """Whether nothing in TF can move a paired image's frame against the target."""
        return self._transforms.is_fixed(self.target_frame, message.header.frame_id)

    def _frame_of(self, shot: Shot) -> str:
        return self.target_frame.lstrip("/") or shot.frame_id

    def _pair(self, shot: Shot) -> Shot:
        calibration, twist, plane = self._calibration_of(shot), None, None
        pose = calibration.optical_from_camera
        offset = np.eye(4) if pose is None else pose
        if self.settings.plane_frame:
            plane = self._plane(shot.message, offset)
        if self.target_frame:
            pose = self.target_from_optical(shot.message) @ offset
            twist = self._twist(shot.message, pose, offset)
        shot = Shot(shot.name, shot.message, self._frame_of(shot), calibration, pose, twist, plane)
        try:
            return replace(shot, depth=self.depths.of(shot.message))
        except InputError as error:
            return replace(shot, depth_fault=str(error))

    def _plane(self, message: Any, optical_from_camera: Pose) -> Pose:
        name = self.settings.plane_frame
        plane_from_camera = self._from_optical(name, message) @ optical_from_camera
        if plane_from_camera[2, 3] <= 0:
            raise Dropped(
                "bad_plane",
                f"The camera is not above the plane of '{name}'",
                "Use a frame on the table's surface, whose z points up.",
            )
        return inverse(plane_from_camera)

    def _twist(self, message: Any, pose: Pose, optical_from_camera: Pose) -> Floats | None:
        """The fastest mean velocity from the stamp to any time around it that TF has reached."""
        twists = []
        for seconds in STAMP_ERRORS:
            with suppress(Dropped):
                then = self.target_from_optical(message, seconds) @ optical_from_camera
                step = inverse(pose) @ then
                turn = turn_of(step[:3, :3])
                twists.append(np.concatenate([step[:3, 3], turn]) / -seconds)
        weights = np.repeat([1, REACH], 3)
        return max(twists, key=lambda twist: math.hypot(*weights * twist), default=None)

    def _calibration_of(self, shot: Shot) -> Calibration:
        if not self._infos:
            raise Dropped(
                "no_camera_info",
                "No CameraInfo has come with the images",
                "Check the name of its topic, and that the camera's driver publishes it.",
            )
        earlier = (info for info in reversed(self._infos) if stamp_of(info) <= shot.stamp_ns)
        info = next(earlier, self._infos[-1])
        baseline = in_first_frame(self.settings.stereo_frame, shot.frame_id, info, self.rectified)
        with dropping("bad_calibration"):
            return calibration_of(info, self.rectified, baseline)
