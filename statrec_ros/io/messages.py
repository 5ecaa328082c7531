"""Stamps, CameraInfo and TF messages, from rclpy or from a bag, as the library's values."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import Pose, rigid
from statrec_ros.geometry.transform_buffer import TransformBuffer

_IS_FISHEYE = {
    "": False,
    "plumb_bob": False,
    "rational_polynomial": False,
    "equidistant": True,
    "fisheye": True,
}


@dataclass(frozen=True, eq=False)
class Calibration:
    """A camera, and how rectification has turned it in the optical frame (None if not at all)."""

    camera: Camera
    optical_from_camera: Pose | None = None


def stamp_of(message: Any) -> int:
    """The header's stamp in nanoseconds."""
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def is_rectified(choice: str, topic: str) -> bool:
    """What the `rectified` setting means for images on that topic."""
    return bool(re.search(r"(^|[/_])rect", topic)) if choice == "auto" else choice == "true"


def camera_info_topic(image_topic: str) -> str:
    """The image topic's sibling, on which drivers publish CameraInfo."""
    return re.sub(r"[^/]*$", "camera_info", image_topic.removesuffix("/compressed"), count=1)


def calibration_of(info: Any, rectified: bool) -> Calibration:
    """The half of a CameraInfo that applies, after its region of interest and its binning."""
    matrix = np.reshape(info.p, (3, 4)) if rectified else np.reshape(info.k, (3, 3))
    roi, bin_x, bin_y = info.roi, info.binning_x or 1, info.binning_y or 1
    if not rectified and info.distortion_model not in _IS_FISHEYE:
        raise InputError(
            f"The lens model is '{info.distortion_model}'",
            "Calibrate with plumb_bob, rational_polynomial or equidistant, or rectify the images.",
        )
    camera = Camera(
        width=(roi.width or info.width) // bin_x,
        height=(roi.height or info.height) // bin_y,
        fx=float(matrix[0, 0]) / bin_x,
        fy=float(matrix[1, 1]) / bin_y,
        cx=float(matrix[0, 2] - roi.x_offset + 0.5) / bin_x - 0.5,
        cy=float(matrix[1, 2] - roi.y_offset + 0.5) / bin_y - 0.5,
        distortion=() if rectified else tuple(map(float, info.d)),
        fisheye=not rectified and _IS_FISHEYE[info.distortion_model],
    )
    return Calibration(camera, _rectification(np.reshape(info.r, (3, 3))) if rectified else None)


def _rectification(camera_from_optical: Any) -> Pose | None:
    if not camera_from_optical.any() or np.array_equal(camera_from_optical, np.eye(3)):
        return None
    if not np.allclose(camera_from_optical @ camera_from_optical.T, np.eye(3), atol=1e-3):
        raise InputError("CameraInfo's r is not a rotation", "Calibrate the camera again.")
    return rigid(camera_from_optical.T)


def add_transform(buffer: TransformBuffer, stamped: Any, static: bool) -> None:
    """Put a TransformStamped into the buffer."""
    p, q = stamped.transform.translation, stamped.transform.rotation
    parent, child = stamped.header.frame_id, stamped.child_frame_id
    buffer.add(parent, child, stamp_of(stamped), (p.x, p.y, p.z), (q.x, q.y, q.z, q.w), static)
