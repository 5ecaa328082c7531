"""A calibrated camera, and the removal of its lens distortion."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, with pixel centres at whole coordinates, and OpenCV's distortion."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        numbers = [self.fx, self.fy, self.cx, self.cy, *self.distortion]
        if not (np.isfinite(numbers).all() and self.fx > 0 and self.fy > 0):
            raise InputError(
                f"The camera is not calibrated (its focal lengths are {self.fx} and {self.fy})",
                "Calibrate it, for example with camera_calibration, and load the result in its driver.",
            )

    @property
    def matrix(self) -> Floats:
        """The 3x3 camera matrix K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    @property
    def pinhole(self) -> "Camera":
        """The camera that sees what `undistort` returns."""
        return replace(self, distortion=())

    def project(self, points: Floats) -> Floats:
        """The pixels (N, 2) of points (N, 3) in the camera's frame, lens included."""
        zero, lens = np.zeros(3), np.array(self.distortion or (0.0,) * 5)
        pixels = cv2.projectPoints(np.asarray(points, float), zero, zero, self.matrix, lens)[0]
        return np.asarray(pixels, float).reshape(-1, 2)

    def undistort(self, image: Image) -> Image:
        """The image as `pinhole` would have taken it."""
        if not any(self.distortion):
            return image
        return cv2.remap(image, *_source_pixels(self), cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)


@lru_cache(maxsize=4)
def _source_pixels(camera: Camera) -> tuple[Image, Image]:
    """Where in the raw image each pixel of the undistorted one lies."""
    lens, size = np.array(camera.distortion), (camera.width, camera.height)
    return cv2.initUndistortRectifyMap(
        camera.matrix, lens, np.eye(3), camera.matrix, size, cv2.CV_16SC2
    )
