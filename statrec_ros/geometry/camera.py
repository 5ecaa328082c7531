"""A calibrated camera, and the removal of its lens distortion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.geometry.poses import Pose, inverse

MAX_PIXELS = 25_000_000  # bounds the memory of a frame and its maps
WINDOW_STEP = 8  # px; a window then starts on a pixel of three further octaves

Intrinsics = tuple[float, float, float, float]
"""A pinhole camera as kernels take it: fx, fy, cx, cy."""
Window = tuple[slice, slice]
"""Rows and columns of an image."""
WHOLE_IMAGE: Window = (slice(None), slice(None))


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, with pixel centers at whole coordinates, and OpenCV's distortion.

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
        """The focal lengths and the principal point as floats: fx, fy, cx, cy."""
        return float(self.fx), float(self.fy), float(self.cx), float(self.cy)

    @property
    def is_distorted(self) -> bool:
        """Whether the lens differs from a pinhole."""
        return self.fisheye or any(self.distortion)

    @cached_property
    def pinhole(self) -> "Camera":
        """The camera that sees what `undistort` returns."""
        return replace(self, distortion=(), fisheye=False)

    @property
    def halved(self) -> "Camera":
        """The pinhole camera that sees every second pixel, from the first on."""
        size = (self.width + 1) // 2, (self.height + 1) // 2
        return Camera(*size, self.fx / 2, self.fy / 2, self.cx / 2, self.cy / 2)

    def project(self, points: Floats) -> Floats:
        """Return the pixels (N, 2) of points (N, 3) in the camera's frame, with distortion."""
        project = cv2.fisheye.projectPoints if self.fisheye else cv2.projectPoints
        zero, rows = np.zeros(3), np.ascontiguousarray(points, float).reshape(-1, 1, 3)
        pixels = project(rows, zero, zero, self.matrix, _lens(self))[0]
        return np.asarray(pixels, float).reshape(-1, 2)

    def rays(self, pixels: Floats) -> Floats:
        """Return x / z and y / z (N, 2) of what the pixels (N, 2) see: the inverse of `project`."""
        undistort = cv2.fisheye.undistortPoints if self.fisheye else cv2.undistortPoints
        rays = undistort(np.asarray(pixels, float).reshape(-1, 1, 2), self.matrix, _lens(self))
        return np.asarray(rays, float).reshape(-1, 2)

    def undistort(self, image: Image, window: Window = WHOLE_IMAGE) -> Image:
        """Return the image as `pinhole` would have taken it, or a window of that."""
        if not self.is_distorted:
            return image[window]
        whole, fraction = (values[window] for values in _undistortion_maps(self))
        return cv2.remap(image, whole, fraction, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)

    def window_around(self, spheres: Sequence[tuple[Sequence[float], float]]) -> Window:
        """Return the window of `pinhole` that shows these (center, radius) spheres, if it can.

        It starts at a multiple of `WINDOW_STEP`, so that its octaves are those of the whole image.
        """
        spans = []
        for axis, focal, principal, side in (
            (1, self.fy, self.cy, self.height),
            (0, self.fx, self.cx, self.width),
        ):
            low, high = math.inf, -math.inf
            for center, radius in spheres:
                depth = max(center[2], 1e-6)
                pixel = focal * center[axis] / depth + principal
                radius_px = focal * radius * math.hypot(*center) / depth**2
                low, high = min(low, pixel - radius_px), max(high, pixel + radius_px)
            start = int(max(min(low, side - 2 * WINDOW_STEP), 0)) // WINDOW_STEP * WINDOW_STEP
            spans.append(slice(start, int(min(max(high, start + 2 * WINDOW_STEP), side))))
        return spans[0], spans[1]

    def resized(self, width: int, height: int) -> "Camera":
        """Return the camera of its images, after they were resized."""
        x, y = width / self.width, height / self.height
        center = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return Camera(
            width, height, self.fx * x, self.fy * y, *center, self.distortion, self.fisheye
        )

    def cropped(self, window: Window) -> "Camera":
        """Return the pinhole camera that sees only this window."""
        rows, columns = range(self.height)[window[0]], range(self.width)[window[1]]
        return Camera(
            len(columns), len(rows), self.fx, self.fy, self.cx - columns.start, self.cy - rows.start
        )


@dataclass(frozen=True, eq=False)
class Calibration:
    """A camera, and its offset in the optical frame from rectification and a stereo baseline."""

    camera: Camera
    optical_from_camera: Pose | None = None

    @property
    def offset(self) -> Pose:
        """The transform `optical_from_camera`, or the identity if there is none."""
        return np.eye(4) if self.optical_from_camera is None else self.optical_from_camera

    def alternate_calibration(
        self, other: "Calibration", rectified: bool
    ) -> "AlternateCalibration | None":
        """Return the other calibration relative to this one, or None if they are the same."""
        first, second = self.camera, other.camera
        same = not (first.is_distorted or second.is_distorted) and first.pinhole == second.pinhole
        if same and np.allclose(self.offset, other.offset):
            return None
        return AlternateCalibration(rectified, second, inverse(self.offset) @ other.offset)


@dataclass(frozen=True, eq=False)
class AlternateCalibration:
    """The unused calibration of a CameraInfo, which has a raw one and a rectified one.

    It is the right one if the image is `rectified`, or is not, contrary to its topic's name.
    """

    rectified: bool
    camera: Camera
    camera_from_other: Pose

    def seen(self, camera_from_frame: Pose | None) -> Pose | None:
        """Return a pose in the given camera's frame as one in this camera's."""
        if camera_from_frame is None:
            return None
        return inverse(self.camera_from_other) @ camera_from_frame

    def swapped_with(self, given: Camera) -> "AlternateCalibration":
        """Return the given camera as the alternate calibration of this one."""
        return AlternateCalibration(not self.rectified, given, inverse(self.camera_from_other))


def _lens(camera: Camera) -> Floats:
    """Return the distortion, padded with zeros to the length that OpenCV wants."""
    length = 4 if camera.fisheye else 14
    return np.array((camera.distortion + (0.0,) * length)[:length])


@lru_cache(maxsize=4)
def _undistortion_maps(camera: Camera) -> tuple[Image, Image]:
    """Return where in the raw image each pixel of the undistorted one lies."""
    maps = cv2.fisheye.initUndistortRectifyMap if camera.fisheye else cv2.initUndistortRectifyMap
    size = (camera.width, camera.height)
    return maps(camera.matrix, _lens(camera), np.eye(3), camera.matrix, size, cv2.CV_16SC2)
