"""A calibrated camera, and the removal of its lens distortion."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError

MAX_PIXELS = 25_000_000

Intrinsics = tuple[float, float, float, float]
"""A pinhole camera as kernels take it: fx, fy, cx, cy."""


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, with pixel centres at whole coordinates, and OpenCV's distortion.

    `distortion` belongs to OpenCV's fisheye model if `fisheye` is set, else to its standard one.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False

    def __post_init__(self) -> None:
        numbers = [self.fx, self.fy, self.cx, self.cy, *self.distortion]
        if not (all(map(math.isfinite, numbers)) and self.fx > 0 and self.fy > 0):
            raise InputError(
                f"The camera is not calibrated (its focal lengths are {self.fx} and {self.fy})",
                "Calibrate it, for example with camera_calibration, and give its driver the file.",
            )
        if not (self.width > 0 and 0 < self.width * self.height <= MAX_PIXELS):
            raise InputError(
                f"The camera's images have {self.width}x{self.height} pixels",
                f"Use a calibrated camera with up to {MAX_PIXELS // 10**6} megapixels.",
            )

    @property
    def matrix(self) -> Floats:
        """The 3x3 camera matrix K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    @cached_property
    def intrinsics(self) -> Intrinsics:
        """Those of `pinhole`."""
        return float(self.fx), float(self.fy), float(self.cx), float(self.cy)

    @cached_property
    def pinhole(self) -> "Camera":
        """The camera that sees what `undistort` returns."""
        return replace(self, distortion=(), fisheye=False)

    def project(self, points: Floats) -> Floats:
        """The pixels (N, 2) of points (N, 3) in the camera's frame, lens included."""
        project = cv2.fisheye.projectPoints if self.fisheye else cv2.projectPoints
        zero, rows = np.zeros(3), np.ascontiguousarray(points, float).reshape(-1, 1, 3)
        pixels = project(rows, zero, zero, self.matrix, _lens(self))[0]
        return np.asarray(pixels, float).reshape(-1, 2)

    def undistort(self, image: Image) -> Image:
        """The image as `pinhole` would have taken it."""
        if not (self.fisheye or any(self.distortion)):
            return image
        return cv2.remap(image, *_source_pixels(self), cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)


def _lens(camera: Camera) -> Floats:
    """The distortion, filled up with zeros to the length that OpenCV wants."""
    length = 4 if camera.fisheye else 14
    return np.array((camera.distortion + (0.0,) * length)[:length])


@lru_cache(maxsize=4)
def _source_pixels(camera: Camera) -> tuple[Image, Image]:
    """Where in the raw image each pixel of the undistorted one lies."""
    maps = cv2.fisheye.initUndistortRectifyMap if camera.fisheye else cv2.initUndistortRectifyMap
    size = (camera.width, camera.height)
    return maps(camera.matrix, _lens(camera), np.eye(3), camera.matrix, size, cv2.CV_16SC2)
