"""What TF says about the frame that a camera's images name."""

import math
from typing import Any

import numpy as np

from statrec_ros.geometry.poses import Pose, angle_between, distance_between, inverse, rigid
from statrec_ros.geometry.transform_buffer import TransformBuffer
from statrec_ros.io.camera_info import baseline_of
from statrec_ros.io.messages import frame_of
from statrec_ros.workflows.drops import Dropped

OPTICAL_FROM_LINK = rigid([[0, -1, 0], [0, 0, -1], [1, 0, 0]])  # a link looks along its x
PARALLEL = math.radians(5.0)  # within which the sensors of one housing look the same way
SAME_SENSOR = 0.002  # m between two frames of one sensor
BASELINE_TOLERANCE = 0.1  # of the baseline, between its nominal and its calibrated length
MAX_CELL = 50.0  # m from a fixed camera to the target frame; more was given in millimetres


class CameraFrame:
    """An image's frame, among those that static transforms attach to it."""

    def __init__(self, buffer: TransformBuffer, name: str) -> None:
        self._buffer, self._name, self._attached = buffer, name, buffer.attached_to(name)
        self._optical_children = [
            other
            for other, pose in self._attached.items()
            if angle_between(pose, inverse(OPTICAL_FROM_LINK)) < PARALLEL
            and buffer.is_descendant(other, name)
        ]

    def require_optical(self) -> None:
        """Raise `Dropped` if the frame is a camera's body, with the optical one below it."""
        if self._optical_children:
            raise Dropped(
                "not_optical",
                f"The images name '{self._name}', which looks along x and is not an optical frame",
                "Make the camera's driver or simulator stamp its images with "
                f"{' or '.join(map(repr, self._optical_children))}.",
            )

    def require_plausible_mount(self, target: str, max_length: float) -> None:
        """Raise `Dropped` if static transforms put the camera absurdly far from what holds it."""
        carrier = self._buffer.carrier_of(target, self._name)
        holder, limit = (carrier[0], max_length) if carrier else (target, max(max_length, MAX_CELL))
        length = math.hypot(*self._attached.get(holder, np.eye(4))[:3, 3])
        if length > limit:
            raise Dropped(
                "wrong_units",
                f"TF mounts the camera {length:.1f} m from '{holder}', so the hand-eye transform "
                "seems to be in millimetres or centimetres",
                "Publish it in metres. If the mount really is that long, raise max_mount_length.",
            )

    def require_own(self, info: Any) -> None:
        """Raise `Dropped` if the CameraInfo names another sensor's frame.

        A stereo pair's second camera may name the first one's.
        """
        pose = self._attached.get(frame_of(info), np.eye(4))
        if math.hypot(*pose[:3, 3]) > SAME_SENSOR and not baseline_of(info).any():
            raise Dropped(
                "bad_calibration",
                f"The images are in the frame '{self._name}', but the CameraInfo is that of "
                f"'{frame_of(info)}', which is another sensor",
                "Name this camera's own CameraInfo topic.",
            )

    def baseline_applies(self, info: Any) -> bool:
        """Return whether the frame is that of a stereo pair's first camera, or raise `Dropped`.

        CameraInfo defines a baseline from the first camera's frame, but many drivers fill it in and
        name the camera's own frame all the same, some even for the pair's left camera. So another
        frame at the baseline's start shows that this is the camera's own. One at its end does not.
        """
        baseline = baseline_of(info)
        if not baseline.any() or frame_of(info) not in ("", self._name):
            return False
        if self._has_frame_at(rigid(np.eye(3), -baseline)) and not self._has_frame_at(
            rigid(np.eye(3), baseline)
        ):
            return False
        raise Dropped(
            "unknown_baseline",
            f"CameraInfo has a stereo baseline of {1000 * math.hypot(*baseline):.0f} mm, and TF "
            f"does not tell whether '{self._name}' is this camera's frame or the other camera's",
            "Set stereo_frame (--stereo-frame) to own if the frame lies at this camera's lens, or "
            "to first if it lies at the other's.",
        )

    def _has_frame_at(self, place: Pose) -> bool:
        tolerance = BASELINE_TOLERANCE * math.hypot(*place[:3, 3])
        return any(
            distance_between(pose, place) < tolerance and angle_between(pose, place) < PARALLEL
            for pose in self._attached.values()
        )
