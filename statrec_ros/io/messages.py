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
    """A camera, and how rectification and a baseline move it in the optical frame, if at all."""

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


def in_first_frame(choice: str, frame: str, info: Any, rectified: bool) -> bool:
    """What the `stereo_frame` setting means for images in that frame.

    CameraInfo defines the baseline as an offset from the first camera's frame, for rectified
    images. Many drivers fill it in and give the second camera a frame of its own all the same.
    """
    if choice != "auto":
        return choice == "first"
    if re.search("right|infra2", frame) or info.header.frame_id.lstrip("/") not in ("", frame):
        return False
    return rectified or bool(re.search("left|infra1", frame))


def calibration_of(info: Any, rectified: bool, baseline: bool = False) -> Calibration:
    """The half of a CameraInfo that applies, after its region of interest and its binning.

    With `baseline`, the optical frame is that of a stereo pair's first camera.
    """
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
    return Calibration(camera, _optical_from_camera(info, rectified, baseline))


def _optical_from_camera(info: Any, rectified: bool, baseline: bool) -> Pose | None:
    p, r = np.reshape(info.p, (3, 4)), np.reshape(info.r, (3, 3))
    r, shifted = r if r.any() else np.eye(3), baseline and p[:, 3].any()
    if not shifted and (not rectified or np.array_equal(r, np.eye(3))):
        return None
    if not (np.allclose(r @ r.T, np.eye(3), atol=1e-3) and p[0, 0] > 0 and p[1, 1] > 0):
        raise InputError("CameraInfo's r and p do not rectify", "Calibrate the camera again.")
    shift = (p[0, 3] / p[0, 0], p[1, 3] / p[1, 1], 0) if shifted else (0, 0, 0)
    return rigid(r.T if rectified else np.eye(3), -r.T @ shift)


def add_transform(buffer: TransformBuffer, stamped: Any, static: bool) -> None:
    """Put a TransformStamped into the buffer."""
    p, q = stamped.transform.translation, stamped.transform.rotation
    parent, child = stamped.header.frame_id, stamped.child_frame_id
    buffer.add(parent, child, stamp_of(stamped), (p.x, p.y, p.z), (q.x, q.y, q.z, q.w), static)
