"""A CameraInfo as a camera, unless it cannot be that of its images."""

from typing import Any

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Calibration, Camera
from statrec_ros.geometry.poses import Pose, rigid

# Of the image's sides, along both axes and along one. Real lenses reach 0.04 and 0.08.
MAX_CENTER_OFFSETS = (0.09, 0.15)
SIZE_TOLERANCE = 0.04  # within which twice the principal point is some image's size
COMMON_SIZES = (
    *((320, 240), (424, 240), (640, 360), (640, 400), (640, 480), (752, 480), (848, 480)),
    *((800, 600), (1024, 768), (1280, 720), (1280, 800), (1280, 960), (1280, 1024), (1440, 1080)),
    *((1600, 1200), (1920, 1080), (1920, 1200), (2048, 1536), (2448, 2048), (3840, 2160)),
)
_IS_FISHEYE = {"plumb_bob": False, "rational_polynomial": False, "": False}
_IS_FISHEYE |= {"equidistant": True, "fisheye": True}
_IDEAL_LENSES = ("pinhole", "none", "radtan", "brown_conrady")  # the same, while d is zero


def image_size_of(info: Any) -> tuple[int, int]:
    """Return the width and height of the images, after the region of interest and binning."""
    width, height = info.roi.width or info.width, info.roi.height or info.height
    return width // (info.binning_x or 1), height // (info.binning_y or 1)


def baseline_of(info: Any) -> Floats:
    """Return the camera's position (3,) in the rectified frame of a stereo pair's first camera."""
    p = np.reshape(info.p, (3, 4))
    if not (p[0, 0] > 0 and p[1, 1] > 0):
        return np.zeros(3)
    return -np.array([p[0, 3] / p[0, 0], p[1, 3] / p[1, 1], 0.0])


def calibration_of(
    info: Any, rectified: bool, baseline: bool = False, off_center: bool = False
) -> Calibration:
    """Return the half of a CameraInfo that applies, after its region of interest and its binning.

    With `baseline`, the optical frame is that of a stereo pair's first camera. With `off_center`,
    the principal point may lie anywhere.
    """
    rectified = rectified and not _is_copied(info)
    name, matrix = ("p", np.reshape(info.p, (3, 4))) if rectified else ("k", _k_of(info))
    if rectified and not matrix.any() and _k_of(info).any():
        raise InputError(
            "The images are taken as rectified, but CameraInfo's p is zero",
            "Use the raw images, set rectified to false if these are, or calibrate again.",
        )
    _require_upper_triangular(name, matrix)
    roi, bin_x, bin_y = info.roi, info.binning_x or 1, info.binning_y or 1
    camera = Camera(
        *image_size_of(info),
        fx=float(matrix[0, 0]) / bin_x,
        fy=float(matrix[1, 1]) / bin_y,
        cx=float(matrix[0, 2] - roi.x_offset + 0.5) / bin_x - 0.5,
        cy=float(matrix[1, 2] - roi.y_offset + 0.5) / bin_y - 0.5,
        distortion=() if rectified else tuple(map(float, info.d)),
        fisheye=not rectified and _is_fisheye(info),
    )
    if not off_center and (size := _other_size_of(matrix, info)):
        raise InputError(
            f"The calibration's principal point ({matrix[0, 2]:.0f}, {matrix[1, 2]:.0f}) is the "
            f"middle of an image of about {size[0]}x{size[1]} pixels, not of "
            f"{info.width}x{info.height}, so its {name} is from before a resize or a crop",
            "Calibrate at this size, or state the crop in CameraInfo's roi. If the principal point "
            "does lie there, set off_center (--off-center).",
        )
    return Calibration(camera, _optical_from_camera(info, rectified, baseline))


def _k_of(info: Any) -> Floats:
    return np.reshape(info.k, (3, 3))


def _r_of(info: Any) -> Floats:
    return np.reshape(info.r, (3, 3)) if np.any(info.r) else np.eye(3)


def _is_copied(info: Any) -> bool:
    """Whether there is nothing to rectify. image_proc then copies the image, whatever p says."""
    plain = not (
        np.any(info.d) or _IS_FISHEYE.get(info.distortion_model) or baseline_of(info).any()
    )
    k = _k_of(info)
    fit = bool(k.any()) and not _other_size_of(k, info)
    return plain and fit and np.allclose(_r_of(info), np.eye(3))


def _is_fisheye(info: Any) -> bool:
    if info.distortion_model.lower() in _IDEAL_LENSES and not np.any(info.d):
        return False
    if info.distortion_model not in _IS_FISHEYE:
        raise InputError(
            f"The lens model is '{info.distortion_model}'",
            "Calibrate with plumb_bob, rational_polynomial or equidistant, or rectify the images.",
        )
    return _IS_FISHEYE[info.distortion_model]


def _require_upper_triangular(name: str, matrix: Floats) -> None:
    if np.tril(matrix, -1).any():
        raise InputError(
            f"The calibration's {name} has numbers below its diagonal, as a transposed one has",
            "Write it by rows: fx, 0, cx, then 0, fy, cy, then 0, 0, 1.",
        )


def _other_size_of(matrix: Floats, info: Any) -> tuple[int, int] | None:
    """The size of another image whose middle the principal point is, if it is far from this one's.

    That is one of a common size, or of this image's shape. Other principal points are those of
    crops that the calibration allows for.
    """
    implied, size = 2 * matrix[:2, 2] + 1, np.array([info.width, info.height])
    if not size.all() or (np.sort(np.abs(implied / size - 1)) / 2 < MAX_CENTER_OFFSETS).all():
        return None
    sizes = np.array([*COMMON_SIZES, size * np.mean(implied / size)])
    misfits = np.abs(implied / sizes - 1).max(axis=1)
    width, height = sizes[np.argmax(misfits < SIZE_TOLERANCE)].round().astype(int).tolist()
    return (width, height) if misfits.min() < SIZE_TOLERANCE else None


def _optical_from_camera(info: Any, rectified: bool, baseline: bool) -> Pose | None:
    r, shift = _r_of(info), baseline_of(info) * baseline
    if not shift.any() and (not rectified or np.array_equal(r, np.eye(3))):
        return None
    if not np.allclose(r @ r.T, np.eye(3), atol=1e-3):
        raise InputError("CameraInfo's r is no rotation", "Calibrate the camera again.")
    return rigid(r.T if rectified else np.eye(3), r.T @ shift)
